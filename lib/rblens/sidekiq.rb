# frozen_string_literal: true

require_relative "../rblens"

begin
  require "sidekiq"
rescue LoadError => e
  raise unless e.path == "sidekiq"

  return # One initializer may serve apps with and without Sidekiq.
end

module RbLens
  # Profiles the jobs that are marked `profile:`, and those that RbLens.configure asks for. See docs/production.md.
  module Sidekiq
    # Server middleware.
    class Middleware
      include ::Sidekiq::ServerMiddleware

      def call(_instance, job, _queue, &work)
        profiler = RequestProfiler.new(Settings.current, :job, job["wrapped"] || job["class"], job["jid"])
        mark = mark_of(job)
        ask(profiler, mark, job["profiler_options"]) if mark
        Thread.current[ActiveJobHook::WATCHED] = job["jid"]
        profiler.call(&work)
      ensure
        Thread.current[ActiveJobHook::WATCHED] = nil
        publish(profiler, mark) if mark && profiler.profile && defined?(::Sidekiq::Profiler)
      end

      private

      def mark_of(job)
        data = job["args"]&.first if job["wrapped"]
        job["profile"] || (data[ActiveJobHook::KEY] if data.is_a?(Hash))
      end

      # Sidekiq's `profiler_options` are Vernier's, whose interval is in microseconds.
      def ask(profiler, mark, options)
        mode, interval = options.values_at("mode", "interval") if options.is_a?(Hash)
        profiler.ask(mode || mark, interval: (interval / 1e6 if interval.is_a?(Numeric)))
      end

      def publish(profiler, mark)
        AsyncSaver.in_background(profiler.about) { add_to_tab(profiler.profile, profiler.about, mark.to_s) }
      end

      # The record that Sidekiq 8's own profiler makes for its Profiles tab.
      def add_to_tab(profile, about, token)
        data = profile.export(:firefox)
        key = "#{token}-#{about[:id]}"
        record = { started_at: about[:started_at].to_i, token: token, type: about[:name], jid: about[:id],
                   elapsed: about[:duration], data: data, size: data.bytesize }
        redis do |connection|
          connection.multi do |batch|
            batch.zadd("profiles", Time.now.to_f + ::Sidekiq::Profiler::EXPIRY, key)
            batch.hset(key, record)
            batch.expire(key, ::Sidekiq::Profiler::EXPIRY)
          end
        end
      end
    end

    # Takes over Sidekiq 8's hook, which would profile the job again, and fail it if its file were missing.
    module Hook
      def initialize(_config); end

      def call(_job)
        yield
      end
    end

    ::Sidekiq.configure_server do |config|
      config.server_middleware { |chain| chain.prepend(Middleware) }
      if ::Sidekiq::MAJOR >= 8
        require "sidekiq/profiler"
        ::Sidekiq::Profiler.prepend(Hook)
      end
    end
    Integrations.install
    ActiveJobHook.install if defined?(::ActiveSupport) && ::ActiveSupport.respond_to?(:on_load)
  end
end
