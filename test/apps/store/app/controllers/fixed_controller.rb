# frozen_string_literal: true

# The actions of FaultsController, each with its usual cure.
class FixedController < ActionController::Base
  def customers
    render plain: Order.includes(:customer).limit(100).map { |order| order.customer.name }.join("\n")
  end

  def item_counts
    render plain: Item.where(order_id: Order.limit(100).ids).group(:order_id).count.values.sum
  end

  def search
    render plain: Event.where(indexed_token: "secret-token").to_a.size
  end

  def report
    sql = "SELECT amount, tokens FROM event_totals ORDER BY 2 DESC LIMIT 5"
    render plain: Event.with_connection { |db| db.select_rows(sql) }.size
  end

  def rows
    @numbers = (1..1000).to_a
  end

  def cards
    render partial: "shared/card", collection: (1..1000).to_a, as: :number
  end

  def prices
    calls = Array.new(5) { |number| Thread.new { Net::HTTP.get(Services.supplier("secret-path/#{number}", 30)) } }
    render plain: calls.map(&:value).join(" ")
  end

  def stock
    keys = Array.new(1500) { |number| "secret-key:#{number}" }
    render plain: Services::WIDE_REDIS.with { |redis| redis.call("MGET", keys) }.size
  end

  def database_pool
    Order.with_connection { |db| db.execute("SELECT 1") && sleep(0.02) }
    head :ok
  end

  def redis_pool
    threads = Array.new(6) { Thread.new { Services::WIDE_REDIS.with { |redis| redis.call("PING") && sleep(0.015) } } }
    threads.each(&:join)
    head :ok
  end

  def audit
    Services::AUDIT.info("checked #{(1..5000).count(&:positive?)} orders")
    head :ok
  end

  def debug_log
    orders = Order.limit(40).to_a
    orders.each { |order| logger.debug { "pricing #{order.id} of #{orders.inspect}" } }
    head :ok
  end

  def rare_wait
    render plain: Order.first.total
  end

  def locked
    rate = Net::HTTP.get(Services.supplier("rates", params.fetch(:ms, 100)))
    Services::RATES.synchronize { @rate = rate }
    head :ok
  end
end
