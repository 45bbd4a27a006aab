# Converts a long manual from Markdown.
gem "kramdown", ENV["VERSION"]
require "kramdown"

sections = Array.new(900) do |i|
  "## Step #{i}\n\nOpen the café's *settings* and choose `option_#{i}`.\nThen save the file.\n\n* one item\n* another item\n\n"
end
p Kramdown::Document.new(sections.join, coderay_default_lang: :text).to_html.size
