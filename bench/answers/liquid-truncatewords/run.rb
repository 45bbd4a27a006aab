# Renders a blog's index, with the opening words of each article.
gem "liquid", ENV["VERSION"]
require "liquid"

body = Array.new(1500) { |i| %w[the harbour was quiet before morning ferries arrived][i % 8] }.join(" ")
articles = Array.new(50) { |i| { "title" => "Post #{i}", "body" => "#{i} #{body}" } }
page = Liquid::Template.parse("{% for a in articles %}<h2>{{ a.title }}</h2><p>{{ a.body | truncatewords: 20 }}</p>{% endfor %}")
p Array.new(400) { page.render("articles" => articles).size }.sum
