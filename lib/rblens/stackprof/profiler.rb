# frozen_string_literal: true

require_relative "tally"

module RbLens
  # The one profiler behind StackProf's methods. Its samples accumulate until the results are read.
  class StackProfProfiler
    MODES = { wall: :wall, cpu: :cpu, object: :alloc, custom: nil }.freeze
    INTERVALS = (1...1_000_000).freeze

    def initialize
      @lock = Mutex.new
      @pid = @session = @tally = @tally_pid = @options = nil
    end

    # A forked child is not profiled.
    def running?
      @pid == Process.pid
    end

    def start(options)
      exclusively { !running? && begin_run(options).tap { @session&.start } } ? true : false
    end

    def stop
      tally = exclusively { end_run if running? }
      tally&.digest
      tally ? true : false
    end

    def run(options, &block)
      begin
        opened = exclusively { !running? && begin_run(options) }
        opened && @session ? @session.cover(&block) : yield
      ensure
        stop
      end
      results
    end

    def sample
      return false unless running?

      @tally&.add_current_stack
      true
    end

    def results(out = nil)
      @tally&.digest
      tally = exclusively { @tally.tap { @tally = nil } unless running? }
      return unless tally

      result = tally.result
      out ||= @options[:out]
      out ? write(result, out) : result
    end

    private

    # It never waits for the lock, which a trap handler may not do. If the lock is held, it returns nil.
    def exclusively
      Thread.handle_interrupt(Object => :never) do
        next unless @lock.try_lock

        begin
          yield
        ensure
          @lock.unlock
        end
      end
    end

    def begin_run(options)
      mode = options[:mode] || :wall
      given = options[:interval].nil? ? { object: 1 }.fetch(mode, 1000) : options[:interval]
      interval = whole(given)
      check(mode, interval, options[:metadata])
      @session = new_session(mode, interval)
      @tally = nil unless @tally_pid == Process.pid
      @tally ||= StackProfTally.new
      @tally.begin_run(@options = options.merge(mode: mode, interval: (given unless mode == :custom)), interval)
      @pid = @tally_pid = Process.pid
    end

    # stackprof drops the fraction, but its results repeat the interval as it was given.
    def whole(interval)
      raise TypeError, "no implicit conversion of #{interval.class} into Integer" unless interval.respond_to?(:to_int)

      interval.to_int
    end

    def check(mode, interval, metadata)
      raise ArgumentError, "unknown profiler mode" unless MODES.key?(mode)
      raise ArgumentError, "metadata should be a hash" unless !metadata || metadata.is_a?(Hash)
      return if INTERVALS.cover?(interval)

      raise ArgumentError, "interval is a number of microseconds between 1 and 1 million"
    end

    # stackprof's wall mode follows the thread that started it.
    def new_session(mode, interval)
      return if mode == :custom
      return Session.new(Options.new(mode: :alloc, every: interval), {}, { regular: true }) if mode == :object

      threads = [Thread.current] if mode == :wall
      Session.new(Options.new(mode: mode, interval: [interval / 1e6, Native::MIN_INTERVAL].max, threads: threads))
    end

    def end_run
      profile = @session&.stop
      @pid = @session = nil
      @tally.add_recording(profile.export(:rbl)) if profile&.kept?
      @tally
    end

    def write(result, out)
      file = out.respond_to?(:flush) ? out : File.new(out, "wb")
      file.write(Marshal.dump(result))
      file.tap(&:flush)
    end
  end
end
