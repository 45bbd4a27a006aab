# frozen_string_literal: true

require_relative "errors"
require_relative "extension"

unless defined?(RbLens::Native)
  directory = RbLens::Extension.directory
  raise LoadError, RbLens::Extension.missing unless directory

  require File.expand_path("rblens", directory)
end

require_relative "options"
require_relative "profile"
require_relative "session"
require_relative "history"

# A sampling profiler. docs/ruby-api.md has the options.
module RbLens
  { ActiveJobHook: "active_job_hook", Continuous: "continuous", FrameworkWatch: "framework_watch",
    Integrations: "integrations", Notifications: "notifications", Page: "profiles_page", Rack: "rack",
    Railtie: "railtie", RequestProfiler: "request_profiler", Settings: "request_settings",
    SignalToggle: "signal_toggle" }.each do |name, file|
    autoload name, File.expand_path(file, __dir__)
  end

  @started = [] # Holds one Session at most. Array#pop gives it to only one of two threads.
  @starting = Mutex.new
  # This runs after every exit handler, any of which may still call RbLens.stop.
  ObjectSpace.define_finalizer(@starting, proc { Session.safely { @started.pop&.export_at_exit } })
  @continuous = nil

  class << self
    # Profiles the block. If it raises, the profile is still saved to `out:`, and the exception propagates.
    def profile(**options, &block)
      raise UsageError, "RbLens.profile needs a block. Without one, use RbLens.start and RbLens.stop." unless block

      new_session(options).around(&block)
    end

    # Profiles until RbLens.stop.
    def start(**options)
      session = new_session(options)
      return true if Thread.handle_interrupt(Object => :never) { start_alone(session) }

      raise UsageError, "a profile has been started already. Call RbLens.stop first, or nest RbLens.profile."
    end

    def stop
      check_ractor
      session = @started.pop
      raise UsageError, "no profile has been started. Call RbLens.start first." unless session

      session.stop
    end

    # Whether RbLens.start is waiting for its RbLens.stop.
    def running?
      check_ractor
      @started.any?(&:open?)
    end

    # Labels the block's samples, and those of the threads and fibers that it makes. A nil value removes a label.
    def label(labels = nil, &block)
      unless block && labels.is_a?(Hash)
        raise UsageError, "RbLens.label needs labels and a block: RbLens.label(job: name) { work }"
      end

      Native.label(labels, &block)
    end

    # Marks the block on its thread's timeline.
    def span(name, &block)
      raise UsageError, "RbLens.span needs a block: RbLens.span(name) { work }" unless block

      Native.span(name, &block)
    end

    # Sets how jobs and requests are profiled, and where their profiles go. docs/production.md has the settings.
    def configure(**settings)
      const_get(:Railtie) if defined?(::Rails::Railtie) # Rails may have been loaded after rblens.
      Settings.current = Settings.current.merge(**settings)
      nil
    end

    # From now on this signal starts a profile of the whole process, and the next one stops and keeps it.
    def toggle_on(signal, **settings)
      SignalToggle.new(**settings).install(signal)
      nil
    end

    # Profiles this process and its forks until it ends, or until the result's `stop`. See docs/continuous.md.
    def continuous(**options)
      check_ractor
      raise UsageError, "continuous profiling is on already. Stop it first, or call this once." if @continuous&.running?

      @continuous = Continuous.new(**options).tap(&:start)
    end

    private

    # The sampler calls this in a forked child that it follows.
    def forked
      @continuous&.forked
    end

    def new_session(options)
      check_ractor
      hook_frameworks if defined?(::Sinatra) || defined?(::Grape) || defined?(::Rails)
      Session.new(Options.new(**options))
    end

    # A trap handler may not load a file. It may not lock either, so the Mutex raises ThreadError in one.
    def hook_frameworks
      Mutex.new.synchronize { Integrations.hook_loaded }
    rescue ThreadError
      nil
    end

    def check_ractor
      return if !defined?(Ractor) || Ractor.current == Ractor.main

      raise UsageError, "profiles belong to the main Ractor, and cover the others. Start and stop them there."
    end

    # It never waits for the lock, which a trap handler may not do.
    def start_alone(session)
      return false unless @starting.try_lock

      begin
        !running? && session.start && @started.replace([session])
      ensure
        @starting.unlock
      end
    end
  end
end
