# frozen_string_literal: true

# What the store talks to, besides its database.
module Services
  REDIS = RedisClient.config(url: ENV.fetch("REDIS_URL"), timeout: 30)
  NARROW_REDIS = ConnectionPool.new(size: 1, timeout: 30) { REDIS.new_client }
  WIDE_REDIS = ConnectionPool.new(size: 40, timeout: 30) { REDIS.new_client }
  AUDIT = Logger.new(File.new("audit.log", "a").tap { |file| file.sync = true })
  RATES = Mutex.new

  def self.supplier(path, milliseconds)
    URI("#{ENV.fetch("STORE_SUPPLIER")}/#{path}?ms=#{milliseconds}")
  end
end
