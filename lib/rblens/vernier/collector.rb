# frozen_string_literal: true

require_relative "firefox"
require_relative "result"

module RbLens
  # One profile, as Vernier's callers see it. Options that rblens has no use for are ignored.
  class VernierCollector
    MODES = %i[wall retained].freeze
    RAILS_HOOKS = %w[rails activesupport].freeze

    # `interval` is in microseconds.
    def initialize(mode: :wall, interval: nil, metadata: nil, **options)
      raise ArgumentError, "invalid mode: #{mode.inspect}. Use :wall or :retained." unless MODES.include?(mode)

      seconds = mode == :wall && interval ? [interval.to_int / 1e6, Native::MIN_INTERVAL].max : nil
      settings = Options.new(mode: mode, interval: seconds, metadata: metadata)
      @session = Session.new(settings)
      @meta = { mode: mode, out: options[:out], user_metadata: metadata || {},
                interval: ((settings.interval * 1e6).round if mode == :wall) }
      @format = options[:format]
      @starter = nil
      rails = Array(options[:hooks]).map(&:to_s).intersection(RAILS_HOOKS).any?
      Integrations.hook_loaded if rails
    end

    def start # rubocop:disable Naming/PredicateMethod
      note_start
      @session.start
      true
    end

    def around
      note_start
      begin
        @session.cover { yield self }
      ensure
        result = stop
      end
      result
    end

    def stop
      starter = @starter or raise "collector not running"
      @starter = nil
      elapsed = (current_time - @meta[:started_at]) / 1e9
      result = VernierResult.new(@session.stop, elapsed, @meta, VernierThreads.new(starter, @meta))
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

    private

    def note_start
      @starter = Thread.current
      @meta[:started_at] = current_time
    end
  end
end
