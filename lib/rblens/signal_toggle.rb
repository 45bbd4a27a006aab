# frozen_string_literal: true

require_relative "async_saver"

module RbLens
  # Starts and stops a profile of the whole process by a signal. A handler may neither load nor lock, so all that it
  # needs is made first.
  class SignalToggle
    DURATION = 600 # seconds, should the second signal never come

    def initialize(duration: DURATION, **settings)
      @settings = Settings.current.merge(**settings)
      @options = @settings.options(duration: duration)
      @session = nil
    end

    def install(signal)
      before = trap(signal) { Session.safely { @session&.open? ? stop : start } }
      unused = %w[DEFAULT SYSTEM_DEFAULT IGNORE].include?(before)
      return at_exit { Session.safely { stop if @session&.open? } } if unused

      trap(signal, before)
      raise UsageError, "the program has a handler for the signal #{signal} already. Choose another."
    rescue ArgumentError, Errno::EINVAL => e
      raise UsageError, "cannot use the signal #{signal.inspect} (#{e.message}). Choose another, such as \"USR2\"."
    end

    private

    def start
      @session = Session.new(@options, {}, { focus: false }).tap(&:start)
      @started_at = Time.now
      Session.complain("profiling process #{Process.pid}. Send the signal again to stop.")
    end

    def stop
      about = { kind: :process, name: File.basename($PROGRAM_NAME), id: nil, reason: :signal, started_at: @started_at,
                duration: [Time.now - @started_at, 0].max, error: nil, status: nil, mode: @options.modes }
      name, = AsyncSaver.keep(@settings, @session.stop, about)
      Session.complain(name ? "saving #{File.join(@settings.store.directory, name)}" : "stopped profiling.")
    end
  end
end
