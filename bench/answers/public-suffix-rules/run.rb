# Groups the referrers of a web log by their domain.
gem "public_suffix", ENV["VERSION"]
require "public_suffix"

PublicSuffix::List.default = PublicSuffix::List.parse(File.read(PublicSuffix::List::DEFAULT_LIST_PATH, encoding: "UTF-8"))
hosts = Array.new(6000) { |i| "www.shop#{i % 300}.#{%w[com co.uk co.jp no com.br][i % 5]}" }
p hosts.map { |host| PublicSuffix.domain(host) }.uniq.size
