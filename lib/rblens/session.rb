# frozen_string_literal: true

module RbLens
  # One profile, from its start to its saved output.
  class Session
    NANOSECONDS = 1_000_000_000

    # Tells of a failure that must not become the program's. $stderr may be the program's own object.
    def self.complain(message)
      STDERR.write("rblens: #{message}\n") # rubocop:disable Style/GlobalStdStream
    rescue IOError, SystemCallError
      nil
    end

    # `launch` is for a profile of a whole process, which others may share: see Launch.
    def initialize(options, launch = {})
      @options = options
      @launch = launch
      @out = options.out
      @path = launch.fetch(:path) { stream_path }
      prepare
      Native.check_output(@out) if @out && @out != @path
      Native.watch_exits(child_marker) if launched? || options.subprocesses
      @recording = Native::Recording.new(request)
    end

    def start
      @recording.start(Thread.list, @options.threads, nanoseconds(@options.duration))
    end

    def open?
      @recording.open?
    end

    # Without `keep` the profile is only left in its file, and this returns nil.
    def stop(keep: true)
      @recording.stop
      finish(nil, keep)
    end

    def around(&block)
      begin
        value = @recording.around(Thread.list, @options.threads, nanoseconds(@options.duration), &block)
      ensure
        profile = Thread.handle_interrupt(Object => :never) { finish(value, true) }
      end
      profile
    end

    private

    def launched?
      !@launch.empty?
    end

    def child_marker
      @launch[:child_marker] unless @options.subprocesses
    end

    def prepare
      zjit = defined?(RubyVM::ZJIT) && RubyVM::ZJIT.enabled?
      Native.prepare(File.join(Extension::LIB, "rblens"), ENV["RBLENS_WALKER"] == "public", zjit)
    end

    def nanoseconds(seconds)
      seconds && (seconds * NANOSECONDS).round
    end

    # A recording goes straight to its file. An export is made at the end, from memory or from a file beside it.
    def stream_path
      return @out if @out&.end_with?(".rbl")

      "#{@out}.#{Process.pid}.rbl" if @options.subprocesses
    end

    def request
      command = [$PROGRAM_NAME, *ARGV].map { |word| word.to_s.b }.join(" ")
      { mode: @options.mode, scheduler: @options.scheduler, interval: nanoseconds(@options.interval),
        track_new_threads: @options.track_new_threads, subprocesses: @options.subprocesses, focus: !launched?,
        path: @path, facts: ["command", @launch[:command] || command], metadata: @options.metadata,
        native: @options.native, append: @launch[:append], child_marker: child_marker }
    end

    def finish(value, keep)
      own = @recording.own?
      problem = @recording.problem
      Session.complain(problem) if problem
      bytes = @recording.release(own && keep)
      profile = Profile.new(bytes, value)
      export(profile) if bytes && @out && @out != @path
      profile if keep && (own || !launched?)
    end

    def export(profile)
      profile.save(@out)
      File.delete(@path) if @path
    rescue Error, SystemCallError => e
      Session.complain(e.message)
    end
  end
end
