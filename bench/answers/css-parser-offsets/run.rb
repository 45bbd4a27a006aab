# Parses a style sheet, and keeps where each rule is.
gem "css_parser", ENV["VERSION"]
require "css_parser"

rules = Array.new(3000) { |i| ".icon-#{i}::before { content: \"→\"; margin: 0 #{i % 9}px; color: #333 }\n" }
parser = CssParser::Parser.new
parser.load_string!(rules.join, capture_offsets: true, filename: "icons.css")
p parser.to_s.size
