# frozen_string_literal: true

require_relative "async_saver"

module RbLens
  # One job or request: labels it, profiles it if there is a reason to, and keeps the profile. Whatever goes wrong here,
  # the work runs once, and its value or its exception goes on.
  class RequestProfiler
    # What the profile is kept under.
    attr_reader :name

    # Once it is over: the profile if one was kept, what is known of it, and its file's name.
    attr_reader :profile, :about, :file

    # `kind` is :job or :request.
    def initialize(settings, kind, name, id = nil)
      @settings = settings
      @kind = kind
      @name = name
      @id = id
      @reason = @asked = @profile = @about = @file = @write = @first_name = nil
    end

    # Profiles the work whatever the settings say. `requested` may name a mode.
    def ask(requested, interval: nil)
      @asked = { mode: Options.mode_named(requested), interval: interval }
      self
    end

    # Gives the profile a better name. With `labels` it also replaces the old one as a label of the profile's samples.
    def rename(name, labels:)
      @first_name = @name
      @name = name
      @rename_labels = labels
    end

    def call(&work)
      Native.label(@kind == :job ? { job: @name } : { route: @name }) do
        @reason = choose_reason
        session = @reason && uninterrupted { new_session }
        session ? profiled(session, &work) : yield
      end
    end

    private

    def choose_reason
      return :asked if @asked
      return :picked if @settings.pick?

      :slow if @settings.slow_options
    end

    # Defers interrupts: a Timeout raised here would be rescued as a failure of rblens, and lost.
    def uninterrupted(&block)
      Thread.handle_interrupt(Object => :never) { Session.safely(&block) }
    end

    # Other threads matter to a job's time, but their objects are not its own.
    def new_session
      options = @reason == :slow ? @settings.slow_options : @settings.options(**@asked.to_h)
      options = options.for_thread(Thread.current) if options.memory?
      metadata = ["kind", @kind.to_s, "name", @name.to_s, "reason", @reason.to_s]
      metadata.push("id", @id.to_s) if @id
      Session.new(options, {}, { attributes: ["command", "#{@kind} #{@name}"], metadata: metadata })
    end

    def profiled(session, &work)
      began = false
      begin
        return (session.cover do
          began = true
          timed(&work)
        end)
      rescue Error, NoMemoryError => e
        began ? raise : Session.complain(e.message)
      ensure
        uninterrupted { keep(session.stop) } if began
        await_file if @write && @reason == :asked
      end
      yield
    end

    def timed
      @error = nil
      started = Process.clock_gettime(Process::CLOCK_MONOTONIC)
      yield
    rescue Exception => e # rubocop:disable Lint/RescueException
      @error = e
      raise
    ensure
      @duration = Process.clock_gettime(Process::CLOCK_MONOTONIC) - started
    end

    def keep(profile)
      return unless profile.kept?

      @profile = @first_name ? renamed(profile) : profile
      @about = { kind: @kind, name: @name, id: @id, reason: @reason, started_at: Time.now - @duration,
                 duration: @duration, error: @error }
      @file, @write = AsyncSaver.keep(@settings, @profile, @about)
    end

    def renamed(profile)
      Profile.new(Native.rename(profile.export(:rbl), @first_name.to_s, @name.to_s, @rename_labels), nil)
    end

    # Waits, so that a requested profile is on disk when the work returns. An interrupt does not stop the write.
    def await_file
      @write.join(nil)
      @file = nil unless @write.succeeded?
    end
  end
end
