# Routes requests through a small web app.
gem "cuba", ENV["VERSION"]
require "cuba"
require "stringio"

SECTIONS = %w[about account admin blog cart help login orders products search].freeze
Cuba.define do
  SECTIONS.each { |section| on(section) { on(":id") { |id| res.write("#{section} #{id}") } } }
end
statuses = Array.new(60_000) do |i|
  Cuba.call("REQUEST_METHOD" => "GET", "SCRIPT_NAME" => "", "PATH_INFO" => "/#{SECTIONS[i % 10]}/#{i}", "rack.input" => StringIO.new).first
end
p statuses.tally
