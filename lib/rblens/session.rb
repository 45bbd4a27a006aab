# frozen_string_literal: true

module RbLens
  # One profile, from its start to its saved output.
  class Session
    NANOSECONDS = 1_000_000_000
    SAVE_GRACE = 0.3 # seconds for which an interrupt waits for a save

    # Reports a failure without raising in the program. $stderr is avoided, as it may be the program's own object.
    def self.complain(message)
      STDERR.write("rblens: #{message}\n") # rubocop:disable Style/GlobalStdStream
    rescue IOError, SystemCallError
      nil
    end

    # Returns the block's value, or nil if it fails.
    def self.safely
      yield
    rescue StandardError, ScriptError, NoMemoryError => e
      complain(e.is_a?(Error) ? e.message : "#{e.class}: #{e.message}")
      nil
    end

    # `launch` is for a profile of a whole process, which others may share: see Launch. `changes` go into the request.
    # `changes[:about]`, a Native::Request, makes this a profile of that request or job: other requests, and their spans
    # and raises, are left out when it is read. End the request before the session stops, or it counts as unfinished.
    def initialize(options, launch = {}, changes = {})
      @options = options
      @launch = launch
      @out = options.out
      @path = launch.fetch(:path) { stream_path }
      prepare
      Native.check_output(@out).tap(&:join_briefly).value if exported?
      Native.watch_exits(child_marker) if launched? || options.subprocesses || changes[:subprocesses]
      @recording = Native::Recording.new(request(changes))
    end

    def start
      @recording.start(Thread.list, @options.threads, nanoseconds(@options.duration), history)
    end

    def open?
      @recording.open?
    end

    # Without `keep` the profile is only left in its file, and this returns nil.
    def stop(keep: true)
      @recording.stop
      finish(nil, keep)
    end

    # A recording's file is finished as the VM ends, but an export has to be made before that.
    def export_at_exit
      stop if exported?
    end

    def around(&block)
      begin
        value = cover(&block)
        returned = true
      ensure
        profile = finish(value, true, brief: !returned && !exported?)
      end
      profile
    end

    # Records the block, and returns its value. `stop` then gives the profile.
    def cover(&block)
      @recording.around(Thread.list, @options.threads, nanoseconds(@options.duration), history, &block)
    end

    private

    def launched?
      !@launch.empty?
    end

    def history
      History.for(@options).recording if @options.keep_if_slower_than && !@options.memory?
    end

    def child_marker
      @launch[:child_marker] unless @options.subprocesses
    end

    def prepare
      Native.prepare(File.join(Extension::LIB, "rblens"), ENV["RBLENS_WALKER"] == "public")
    end

    def nanoseconds(seconds)
      seconds && (seconds * NANOSECONDS).round
    end

    # A recording goes straight to its file. An export is made at the end, from memory or from a file beside it.
    def stream_path
      return if @options.keep_if_slower_than
      return @out if @out&.end_with?(".rbl")

      "#{@out}.#{Process.pid}.rbl" if @options.subprocesses
    end

    def command
      @launch[:command] || [$PROGRAM_NAME, *ARGV].map { |word| word.to_s.b }.join(" ")
    end

    def request(changes)
      { mode: @options.mode, scheduler: @options.scheduler, interval: nanoseconds(@options.interval),
        track_new_threads: @options.track_new_threads, subprocesses: @options.subprocesses, focus: !launched?,
        path: @path, metadata: @options.metadata,
        native: @options.native, append: @launch[:append], child_marker: child_marker, every: @options.every,
        max_overhead: @options.max_overhead || 0, with_alloc: @options.with_alloc?,
        shortest: nanoseconds(@options.keep_if_slower_than || 0) }.merge!(changes, { attributes: attributes(changes) })
    end

    def attributes(changes)
      given = changes[:attributes] || ["command", command]
      changes[:about] ? [*given, "request", Native.request_id(changes[:about])] : given
    end

    # Interrupts are put off except during the waits for the disk and the export, which may be long.
    def finish(value, keep, brief: false)
      saving = profile = nil
      own = @recording.own?
      after_disk(own && keep, brief) do |bytes|
        saving = [Native.save(bytes, @out, nil), bytes] if bytes && exported?
        profile = Profile.new(bytes, value) if keep && (own || !launched?)
      end
      saving&.first&.join(nil)
      profile
    ensure
      Thread.handle_interrupt(Object => :never) { end_export(*saving) } if saving
    end

    def exported?
      @out && @out != @path
    end

    # A recording's file is finished in the background if the wait is interrupted, but an export needs its bytes now.
    def after_disk(keep, brief)
      @recording.wait(keep, brief)
    ensure
      Thread.handle_interrupt(Object => :never) do
        @recording.wait(keep, true) if keep && exported?
        problem = @recording.problem
        Session.complain(problem) if problem
        yield @recording.release
      end
    end

    def end_export(export, bytes)
      return leave_recording(export, bytes) unless export.join(SAVE_GRACE)

      export.value
      File.delete(@path) if @path
    rescue Error, SystemCallError => e
      Session.complain(e.message)
    ensure
      export.cancel
    end

    # The caller gets an exception in place of the Profile, so the recording is saved for it.
    def leave_recording(export, bytes)
      export.cancel
      path = @path || "#{@out}.#{Process.pid}.rbl"
      copy = Native.save(bytes, path, nil) unless @path
      kept = !copy || (copy.join(SAVE_GRACE) && copy.succeeded?)
      Session.complain("saving #{@out} was interrupted.#{" The recording is in #{path}." if kept}")
    ensure
      copy&.cancel
    end
  end
end
