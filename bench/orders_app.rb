# frozen_string_literal: true

# A Rails app whose one page lists twenty orders, with three queries and a partial for each row.
ENV["RAILS_ENV"] = "production"
require "rails"
require "action_controller/railtie"
require "active_record/railtie"
require "fileutils"
require "tmpdir"

ROOT = Dir.mktmpdir
ENV["DATABASE_URL"] = "sqlite3:#{ROOT}/orders.db"
FileUtils.mkdir_p("#{ROOT}/app/views/orders")
File.write("#{ROOT}/app/views/orders/index.html.erb", "<h1><%= @count %> orders</h1><ul><%= render @orders %></ul>")
File.write("#{ROOT}/app/views/orders/_order.html.erb", <<~ERB)
  <li><%= link_to order.customer.name, orders_path(customer: order.customer_id) %>
  <%= number_to_currency(order.cents / 100.0) %> <%= order.created_at.iso8601 %></li>
ERB

# See above.
class OrdersApp < Rails::Application
  config.root = ROOT
  config.load_defaults 8.1
  config.eager_load = false
  config.enable_reloading = false
  config.secret_key_base = "x" * 64
  config.hosts.clear
  config.logger = Logger.new(File::NULL)
  config.log_level = :info
  routes.append { resources :orders, only: :index }
end
OrdersApp.initialize!

ActiveRecord::Base.with_connection do |database|
  database.create_table(:customers) { |table| table.string :name }
  database.create_table(:orders) { |table| table.references(:customer) && table.integer(:cents) && table.timestamps }
end

# See above.
class Customer < ActiveRecord::Base
end

# See above.
class Order < ActiveRecord::Base
  belongs_to :customer
end

# See above.
class OrdersController < ActionController::Base
  def index
    @count = Order.count
    @orders = Order.includes(:customer).order(id: :desc).limit(20)
  end
end

100.times { |n| Order.create!(customer: Customer.create!(name: "Customer #{n}"), cents: n * 199) }
ActiveRecord::Base.connection_pool.disconnect!
