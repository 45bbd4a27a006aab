# frozen_string_literal: true

require_relative "job"
require PROFILER
require "sentry-ruby"

Sentry.init do |config|
  config.dsn = "http://key@127.0.0.1:#{ARGV.fetch(0)}/1"
  config.release = "1"
  config.background_worker_threads = 0
  config.traces_sample_rate = config.profiles_sample_rate = 1.0
  config.profiler_class = Sentry::Vernier::Profiler if PROFILER == "vernier"
end
transaction = Sentry.start_transaction(name: "job", op: "job")
job
transaction.finish
