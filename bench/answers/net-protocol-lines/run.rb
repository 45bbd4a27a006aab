# Reads a long listing, line by line, as a mail client does.
gem "net-protocol", ENV["VERSION"]
require "net/protocol"
require "stringio"

listing = Array.new(50_000) { |i| "#{i} #{i * 37}\r\n" }.join
p Array.new(30) { Net::BufferedIO.new(StringIO.new(listing)).then { |io| Array.new(50_000) { io.readline.size }.sum } }.sum
