# frozen_string_literal: true

# The Rails app that rails_test.rb serves.
require "rails"
require "active_record/railtie"
require "action_controller/railtie"
require "action_view/railtie"
require "rblens"
require ENV.fetch("WORK")

# It has no files but this one.
class Shop < Rails::Application
  config.root = Dir.pwd
  config.eager_load = false
  config.secret_key_base = "x" * 64
  config.hosts.clear
  config.logger = Logger.new($stderr, level: :warn)
  config.cache_store = :memory_store
  config.content_security_policy { |policy| policy.script_src :self }
  config.rblens.dir = "kept"
  config.rblens.authorize = ->(env) { env["HTTP_X_KEY"] == "open" }
  config.rblens.keep_if_slower_than = 1 unless ENV["SOAK"]
  config.rblens.sql_values = ENV.key?("SQL_VALUES")
  routes.append do
    get "/orders" => "orders#index"
    get "/people/:name" => "orders#index"
    get "/orders/slow" => "orders#slow"
    get "/orders/broken" => "orders#broken"
    mount RbLens::Page => "/rblens"
  end
end
Shop.initialize!
RbLens.continuous(dir: "ring") if ENV["CONTINUOUS"]

class Order < ActiveRecord::Base; end
ActiveRecord::Base.with_connection { |db| db.create_table(:orders, force: true) { |table| table.string :email } }

# Each action has a method of its own for a profile to show.
class OrdersController < ActionController::Base
  def index
    @orders = Order.where(email: "bound@secret").to_a + Order.where("email = 'inline@secret'").to_a
    Rails.cache.fetch("secret-key") { alpha }
    render inline: "<%= @orders.size %> orders from <%= Process.pid %>"
  end

  def slow
    beta(0.2)
    sleep 1
    head :ok
  end

  def broken
    gamma
    raise "broken as planned"
  end
end

run Shop
