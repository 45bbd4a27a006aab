# frozen_string_literal: true

# A Rails app with planted faults, which store.rb starts. It knows nothing of rblens unless STORE_RBLENS is set.
require "rails"
require "active_record/railtie"
require "active_job/railtie"
require "action_controller/railtie"
require "action_view/railtie"
require "connection_pool"
require "net/http"
require "redis-client"
require "sidekiq"
require "sidekiq/rails"
require_relative "../lib/middleware"

module Store
  # Its root is this directory, but it writes only in the current one.
  class Application < Rails::Application
    config.load_defaults Rails::VERSION::STRING.to_f
    config.root = File.expand_path("..", __dir__)
    config.eager_load = true
    config.enable_reloading = false
    config.secret_key_base = "x" * 64
    config.hosts.clear
    config.logger = ActiveSupport::TaggedLogging.new(ActiveSupport::Logger.new("store.log"))
    config.log_level = :info
    config.active_support.isolation_level = ENV.fetch("STORE_ISOLATION", "thread").to_sym
    config.cache_store = :memory_store
    config.active_job.queue_adapter = :sidekiq
    config.middleware.insert(0, OwnClock)
    config.middleware.use(SlowSession)
  end
end

Rails.application.initialize!
