# frozen_string_literal: true

require_relative "result"

module RbLens
  # One profile, as Vernier's callers see it. Options that rblens has no use for are ignored.
  class VernierCollector
    MODES = %i[wall retained].freeze
    RAILS_HOOKS = %w[rails activesupport].freeze

    # `interval` is in microseconds.
    def initialize(mode: :wall, interval: nil, metadata: nil, **options)
      raise ArgumentError, "invalid mode: #{mode.inspect}. Use :wall or :retained." unless MODES.include?(mode)

      interval = mode == :wall && interval ? [interval / 1e6, Native::MIN_INTERVAL].max : nil
      @session = Session.new(Options.new(mode: mode, interval: interval, metadata: metadata))
      @meta = { mode: mode, out: options[:out], user_metadata: metadata || {} }
      @format = options[:format]
      rails = Array(options[:hooks]).map(&:to_s).intersection(RAILS_HOOKS).any?
      Integrations.hook_loaded if rails
    end

    def start
      @started = current_time
      @session.start
    end

    def around
      @started = current_time
      begin
        @session.cover { yield self }
      ensure
        result = stop
      end
      result
    end

    def stop
      result = VernierResult.new(@session.stop, (current_time - @started) / 1e9, @meta)
      result.write(out: @meta[:out], format: @format) if @meta[:out] && result.profile.kept?
      result
    end

    def current_time
      Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)
    end

    def record_interval(category, name = category, &block)
      RbLens.span(name, &block)
    end

    # The marker goes on the calling thread's timeline.
    def add_marker(name:, start:, finish: nil, **)
      Native.mark(name.to_s, start / 1e9, (finish || start) / 1e9)
    end
  end
end
