# Renders an order list, with a partial for each row.
gem "mustache", ENV["VERSION"]
require "mustache"

class Orders < Mustache
  self.template = "<table>{{#orders}}{{> row}}{{/orders}}</table>"

  def partial(_name) = "<tr><td>{{id}}</td><td>{{customer}}</td><td>{{total}}</td></tr>"
  def orders = Array.new(200) { |i| { id: i, customer: "Customer #{i}", total: i * 3 } }
end

p Array.new(70) { Orders.render.size }.sum
