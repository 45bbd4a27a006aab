# frozen_string_literal: true

# Each action has one fault, whose line says "guilty". FixedController has the same actions without them.
class FaultsController < ActionController::Base
  VISITS = Concurrent::AtomicFixnum.new

  def customers
    names = Order.limit(100).map do |order|
      order.customer.name # guilty: customers
    end
    render plain: names.join("\n")
  end

  def item_counts
    render plain: Order.limit(100).map(&:item_count).sum
  end

  def search
    found = Event.where("md5(token) = ?", "secret-token").to_a # guilty: search
    render plain: found.size
  end

  def report
    sql = "SELECT amount, count(DISTINCT token) FROM events GROUP BY amount ORDER BY 2 DESC LIMIT 5"
    rows = Event.with_connection { |db| db.select_rows(sql) } # guilty: report
    render plain: rows.size
  end

  def rows
    @numbers = (1..1000).to_a
  end

  def cards
    cards = (1..1000).map do |number|
      render_to_string(partial: "shared/card", locals: { number: number }) # guilty: cards
    end
    render html: helpers.safe_join(cards)
  end

  def prices
    prices = Array.new(5) do |number|
      Net::HTTP.get(Services.supplier("secret-path/#{number}", 30)) # guilty: prices
    end
    render plain: prices.join(" ")
  end

  def stock
    counts = Services::WIDE_REDIS.with do |redis|
      Array.new(1500) do |number|
        redis.call("GET", "secret-key:#{number}") # guilty: stock
      end
    end
    render plain: counts.size
  end

  # It waits only while other requests do the same.
  def database_pool
    NarrowRecord.with_connection { |db| db.execute("SELECT 1") && sleep(0.02) } # guilty: database_pool
    head :ok
  end

  def redis_pool
    threads = Array.new(6) do
      Thread.new do
        Services::NARROW_REDIS.with { |redis| redis.call("PING") && sleep(0.015) } # guilty: redis_pool
      end
    end
    threads.each(&:join)
    head :ok
  end

  def audit
    5000.times do |number|
      Services::AUDIT.info("checked order #{number}") # guilty: audit
    end
    head :ok
  end

  def debug_log
    orders = Order.limit(40).to_a
    orders.cycle(4) do |order|
      logger.info("pricing #{order.id} of #{orders.inspect}") # guilty: debug_log
    end
    head :ok
  end

  def rare_wait
    order = Order.first
    Net::HTTP.get(Services.supplier("rates", 600)) if (VISITS.increment % 50) == 25 # guilty: rare_wait
    render plain: order.total
  end

  def locked
    Services::RATES.synchronize do # waits: locked
      Net::HTTP.get(Services.supplier("rates", params.fetch(:ms, 100))) # guilty: locked
    end
    head :ok
  end
end
