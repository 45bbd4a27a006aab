# Validates batches of events whose fields may be null.
gem "avro", ENV["VERSION"]
require "avro"

fields = %w[user page referrer country].map { |name| { name: name, type: %w[null boolean long string] } }
visit = { type: "record", name: "Visit", fields: fields }
session = { type: "record", name: "Session", fields: [{ name: "visits", type: { type: "array", items: visit } }] }
schema = Avro::Schema.parse(JSON.generate(type: "array", items: session))
visits = Array.new(20) { |i| { "user" => "u#{i}", "page" => "/p/#{i}", "referrer" => "search", "country" => "NO" } }
handler = ->(batch) { Avro::Schema.validate(schema, batch) }
consumer = (1..80).reduce(handler) { |inner, _| ->(batch) { inner.call(batch) } } # as deep as a framework's stack
p Array.new(200) { consumer.call(Array.new(10) { { "visits" => visits } }) }.tally
