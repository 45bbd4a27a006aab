# frozen_string_literal: true

require_relative "async_saver"
require_relative "job"

module RbLens
  # One job or request: profiles it if there is a reason to, and keeps the profile. Whatever goes wrong here, the work
  # runs once, and its value or its exception is passed on.
  class RequestProfiler
    # The name under which the profile is saved.
    attr_reader :name

    # Once it is over: the profile if one was kept, what is known of it, and its file's name.
    attr_reader :profile, :about, :file

    # `kind` is :job or :request.
    def initialize(settings, kind, name, id = nil)
      @settings = settings
      @kind = kind
      @name = name
      @id = id
      @reason = @asked = @profile = @about = @file = @write = @error = @status = @mode = nil
    end

    # Profiles the work whatever the settings say. `requested` may name a mode.
    def ask(requested, interval: nil)
      @asked = { mode: Options.mode_named(requested), interval: interval }
      self
    end

    # Runs a job. WebProfiler is for a request, which does not end with a block.
    def call(&work)
      Job.run(@name, @id) do |token|
        @reason = choose_reason
        next caught(token, &work) if catch_slow(token)

        session = @reason && uninterrupted { new_session(token) }
        session ? profiled(session, token, &work) : yield
      end
    end

    private

    def choose_reason
      return :asked if @asked
      return :picked if @settings.pick?

      :slow if @settings.slow_options
    end

    # `limit` is how long it is sampled for beyond the threshold, or nil.
    def catch_slow(token, limit = nil)
      history = @settings.history if @reason == :slow
      threshold = @settings.slow_options&.keep_if_slower_than if history
      history && threshold ? history.catch(token, threshold, limit && (threshold + limit)) : false
    end

    def caught(token, &work)
      timed(token, &work)
    ensure
      recording = Native.take_caught(token)
      keep_caught(recording) if recording
    end

    # The work does not wait for its profile, unless so many are pending that it would be dropped.
    def keep_caught(recording)
      uninterrupted do
        @mode = options.modes
        @about = describe
        AsyncSaver.in_background_or_now { keep(History.profile_of(recording)) }
      end
    end

    # Defers interrupts: a Timeout raised here would be rescued as a failure of rblens, and lost.
    def uninterrupted(&block)
      Thread.handle_interrupt(Object => :never) { Session.safely(&block) }
    end

    def now
      Process.clock_gettime(Process::CLOCK_MONOTONIC)
    end

    # Other threads matter to a job's time, but their objects are not its own.
    def options
      options = @reason == :slow ? @settings.slow_options : @settings.options(**@asked.to_h)
      options.memory? ? options.for_thread(Thread.current) : options
    end

    def new_session(token)
      metadata = ["kind", @kind.to_s, "name", @name.to_s, "reason", @reason.to_s]
      metadata.push("id", @id.to_s) if @id
      chosen = options
      @mode = chosen.modes
      Session.new(chosen, {}, { attributes: ["command", "#{@kind} #{@name}"], metadata: metadata, about: token })
    end

    def profiled(session, token, &work)
      began = false
      begin
        return (session.cover do
          began = true
          timed(token, &work)
        end)
      rescue Error, NoMemoryError => e
        began ? raise : Session.complain(e.message)
      ensure
        conclude(session) if began
      end
      yield
    end

    # The job ends within its profile, which would otherwise show it as unfinished.
    def timed(token, &work)
      started = now
      ended = lambda do |error|
        @error = error
        @status = "ok" unless error
        @duration = now - started
        Job.finish(token, error)
      end
      Outcome.watch(ended, &work)
    end

    def conclude(session)
      uninterrupted { session.stop.then { |profile| keep(profile) if profile.kept? } }
      await_file if @write && @reason == :asked
    end

    def keep(profile)
      @profile = profile
      @about ||= describe
      @file, @write = AsyncSaver.keep(@settings, profile, @about, @file)
    end

    def describe
      { kind: @kind, name: @name, id: @id, reason: @reason, started_at: Time.now - @duration, duration: @duration,
        error: @error, status: @status, mode: @mode }
    end

    # Waits, so that a requested profile is on disk when the work returns. An interrupt does not stop the write.
    def await_file
      @write.join(nil)
      @file = nil unless @write.succeeded?
    end
  end
end
