# Parses the upload of a large file.
gem "rack", ENV["VERSION"]
require "rack"
require "stringio"

rows = Array.new(20_000) { |i| "#{i},Customer #{i},2024-01-05,#{i * 7}.50,shipped\r\n" }.join * 12
body = "--X7MA4YWxk\r\nContent-Disposition: form-data; name=\"file\"; filename=\"orders.csv\"\r\n\r\n#{rows}\r\n--X7MA4YWxk--\r\n".b
env = { "CONTENT_TYPE" => "multipart/form-data; boundary=X7MA4YWxk", "CONTENT_LENGTH" => body.size.to_s, "rack.input" => StringIO.new(body) }
p Rack::Multipart.parse_multipart(env)["file"][:tempfile].size
