# Reads fixed-width records from a zipped export.
gem "rubyzip", ENV["VERSION"]
require "zip"
require "tmpdir"

Dir.mktmpdir do |dir|
  path = File.join(dir, "export.zip")
  Zip::OutputStream.open(path) do |zip|
    zip.put_next_entry("orders.dat")
    19_000.times { |i| zip.write(format("%-8d%-72s", i % 100, "shipped")) }
  end
  Zip::InputStream.open(path) do |zip|
    zip.get_next_entry
    p Array.new(19_000) { zip.read(80).to_i }.sum
  end
end
