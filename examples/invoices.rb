# frozen_string_literal: true

# A slow program, which docs/guide.md takes to its fix. FIX=1 and FIX=2 apply the guide's changes.
require "erb"
require "json"

FIX = Integer(ENV.fetch("FIX", "0"))
Order = Struct.new(:id, :customer_id, :cents)
Customer = Struct.new(:id, :name)

# Renders an invoice for each order, and sends it.
class Invoices
  TEMPLATE = "Dear <%= customer.name %>,\nyou owe <%= format('%.2f', order.cents / 100.0) %> for <%= order.id %>.\n"

  def initialize(customers)
    @customers = customers
    @by_id = customers.to_h { |customer| [customer.id, customer] } if FIX >= 2
  end

  def customer_of(order)
    return @by_id.fetch(order.customer_id) if FIX >= 2

    @customers.find { |customer| customer.id == order.customer_id }
  end

  def render(order)
    ERB.new(TEMPLATE).result_with_hash(order: order, customer: customer_of(order))
  end

  def deliver(_letters)
    sleep 0.01 # as a mail server would keep it waiting
  end

  def run(orders)
    orders.each_slice(100) { |batch| deliver(batch.map { |order| render(order) }) }
  end
end

# Keeps a summary of the orders up to date, in the background.
class Dashboard
  def refresh(orders)
    @summary = JSON.generate(orders.group_by(&:customer_id).transform_values { |own| own.sum(&:cents) })
  end

  def watch(orders)
    loop do
      refresh(orders)
      sleep 1 if FIX >= 1
    end
  end
end

customers = Array.new(6000) { |id| Customer.new(id, "Customer #{id}") }
orders = Array.new(3000) { |id| Order.new(id, id * 7 % 6000, id * 13) }
Thread.new { Dashboard.new.watch(orders) }.name = "dashboard"
Thread.new { sleep }.name = "reaper"
Invoices.new(customers).run(orders)
