# Encodes messages that carry a large report, and sends none.
gem "mail", ENV["VERSION"]
require "mail"

report = Array.new(40_000) { |i| "#{i},Customer #{i},2024-01-05,#{i * 7}.50,shipped\r\n" }.join
sizes = Array.new(16) do |i|
  mail = Mail.new(from: "shop@example.com", to: "user#{i}@example.com", subject: "Orders", body: "Attached.")
  mail.attachments["orders.csv"] = report
  mail.encoded.size
end
p sizes.size
