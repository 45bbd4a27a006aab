# frozen_string_literal: true

module RbLens
  # The recent samples of all threads. A profile with `keep_if_slower_than:` only notes its start, and is made from
  # these if it turns out slow. Sampling ends a minute after the last such start.
  class History
    LIFE = 60 # seconds
    MAX_KINDS = 8 # of sampling that are kept going

    @all = {}

    class << self
      # There is one for each way of sampling.
      def for(options)
        sampling = { mode: options.mode, interval: options.interval, scheduler: options.scheduler,
                     native: options.native, max_overhead: options.max_overhead }
        @all.fetch(sampling) do
          @all.shift&.last&.stop if @all.size >= MAX_KINDS
          @all[sampling] = new(sampling)
        end
      end

      # Waits for the profile of slow work, which the sampler's thread makes.
      def profile_of(recording)
        bytes = recording.stop.wait(true, false).release
        bytes ? Profile.new(bytes, nil) : raise(Error, "memory ran out, so a slow profile was lost.")
      end
    end

    def initialize(sampling)
      @options = Options.new(**sampling, duration: LIFE)
      @lock = Mutex.new
      @recording = nil
    end

    # The running Native::Recording that keeps it, or nil while another thread starts that.
    def recording
      @recording&.renew || Thread.handle_interrupt(Object => :never) { restart }
    end

    # Profiles a request or a job until it ends, for Native.take_caught. False if it cannot.
    def catch(token, shortest, longest)
      return true if @recording && Native.catch_if_slow(token, @recording, shortest, longest)

      source = Thread.handle_interrupt(Object => :never) { Session.safely { recording } }
      source ? Native.catch_if_slow(token, source, shortest, longest) : false
    end

    def stop
      @recording&.stop&.release
    end

    private

    # It never waits for the lock, which a trap handler may not do.
    def restart
      return unless @lock.try_lock

      begin
        last = @recording
        @recording = Session.new(@options, {}, { keeps_history: true }).start
        last&.stop&.release
        @recording
      ensure
        @lock.unlock
      end
    end
  end
end
