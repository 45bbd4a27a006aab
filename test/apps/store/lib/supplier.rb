# frozen_string_literal: true

# The HTTP service that the store calls: ruby supplier.rb PORT. It answers after the query's `ms`.
require "socket"

server = TCPServer.new("127.0.0.1", Integer(ARGV.fetch(0)))
$stdout.sync = true
puts "listening"
loop do
  Thread.new(server.accept) do |client|
    head = client.gets("\r\n\r\n").to_s
    sleep head[/ms=(\d+)/, 1].to_i / 1000.0
    client.write("HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\n42")
  rescue SystemCallError
    nil
  ensure
    client.close
  end
end
