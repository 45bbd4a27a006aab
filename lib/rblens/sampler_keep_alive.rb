# frozen_string_literal: true

module RbLens
  # Keeps the sampler running between profiles that are mostly discarded, since starting it costs more than the rest
  # of such a profile. It does so with a profile without threads, which ends up to a minute after the last of them.
  module KeepAlive
    LIFE = 60 # seconds

    @lock = Mutex.new
    @session = @kind = @renewal = nil

    class << self
      # It never waits for the lock, which a trap handler may not do.
      def renew(options)
        return if options.memory? || fresh?(options)

        Thread.handle_interrupt(Object => :never) { replace(options) if @lock.try_lock }
      end

      private

      def now
        Process.clock_gettime(Process::CLOCK_MONOTONIC)
      end

      def kind_of(options)
        { interval: options.interval, scheduler: options.scheduler, native: options.native }
      end

      def fresh?(options)
        @session&.open? && now < @renewal && @kind == kind_of(options)
      end

      def replace(options)
        last = @session
        @kind = kind_of(options)
        @renewal = now + (LIFE / 2)
        @session = Session.new(Options.new(**@kind, threads: [], duration: LIFE)).tap(&:start)
        last&.stop(keep: false)
      ensure
        @lock.unlock
      end
    end
  end
end
