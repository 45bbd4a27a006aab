# frozen_string_literal: true

require_relative "store"

module RbLens
  # A profile without an end, which the sampler's own thread rotates into the segments of a store.
  class Continuous
    SAMPLING = %i[mode interval native scheduler max_overhead].freeze
    NAMES = (%i[dir max_size rotate_every push service tags] + SAMPLING).freeze
    PERIODS = (0.1..3600).freeze

    def initialize(**given)
      Options.check_names(given, NAMES)
      given = given.compact
      @directory = Options.directory(given.fetch(:dir) { ENV.fetch("RBLENS_DIR", "tmp/profiles") })
      @pusher = given[:push] && new_pusher(given[:push].to_s)
      @session = Session.new(options(given), {}, store_request(given))
      @stopped = false
    end

    def start
      FrameworkWatch.start
      @session.start
      @pusher&.start
      at_exit { stop }
    end

    def running?
      @session.open?
    end

    # Ends the last segment, and waits briefly for the pusher to upload it.
    def stop
      return if @stopped

      @stopped = true
      @session.stop(keep: false)
      @pusher&.finish
      nil
    end

    def forked
      @pusher&.start if running?
    end

    private

    def new_pusher(receiver)
      require_relative "pusher"
      Pusher.new(@directory, receiver)
    end

    def options(given)
      if (Options::MEMORY_MODES & Array(Options.mode_named(given[:mode]))).any?
        raise UsageError, "continuous profiling is of time. Use mode: :wall or :cpu."
      end

      tags = given.fetch(:tags, {})
      raise UsageError, "tags must be a Hash, such as { region: \"eu\" }." unless tags.is_a?(Hash)

      metadata = tags.merge("service" => service(given))
      Options.new(interval: 0.01, **given.slice(*SAMPLING), metadata: metadata)
    end

    def service(given)
      given[:service] || ENV.values_at("RBLENS_SERVICE", "OTEL_SERVICE_NAME").compact.grep(/\S/).first ||
        File.basename(Dir.pwd)
    end

    def store_request(given)
      period = Options.seconds(:rotate_every, given.fetch(:rotate_every, 10), PERIODS)
      max_size = given[:max_size] && Options.bytes(:max_size, given[:max_size])
      { directory: @directory, max_size: Store.cap(@directory, max_size),
        period: (period * Session::NANOSECONDS).round, pushed: !@pusher.nil?, subprocesses: true, focus: false }
    end
  end
end
