# frozen_string_literal: true

require_relative "core" unless defined?(RbLens::Session)

module RbLens
  # Profiles a whole process, with options from its environment. The first process owns the recording; what it
  # execs adds to it, and so do its descendants if RBLENS_SUBPROCESSES is set.
  module Launch
    VARIABLES = { mode: "RBLENS_MODE", interval: "RBLENS_INTERVAL", scheduler: "RBLENS_SCHEDULER",
                  duration: "RBLENS_DURATION", native: "RBLENS_NATIVE", every: "RBLENS_EVERY",
                  max_overhead: "RBLENS_MAX_OVERHEAD" }.freeze

    @launched = @claimed = false

    class << self
      # For `rblens record`, which has made the file and will report on it. `first` is true for the first Ruby.
      def for_record(directory, first:, began:)
        launch = { path: ENV.fetch("RBLENS_OUT"), append: !first, command: ENV.fetch("RBLENS_COMMAND", nil),
                   child_marker: File.join(directory, "others") }
        session = start(launch.fetch(:path), launch, began)
        at_exit { session.stop(keep: false) } if session
      end

      # For rblens/auto. RBLENS_OWNER tells later Rubies whose recording this is.
      def automatically
        return if @launched || ENV.key?("RBLENS_SESSION")

        pid, began, out = ENV.fetch("RBLENS_OWNER") { claim }.split(" ", 3)
        join(out, pid.to_i, began.to_f) if pid.to_i == Process.pid || switch?("RBLENS_SUBPROCESSES")
      rescue Error => e
        refuse(e)
      end

      private

      def join(out, pid, began)
        owner = pid == Process.pid
        path = out.end_with?(".rbl") ? out : "#{out}.#{pid}.rbl"
        session = start(out, { path: path, append: !@claimed, concludes: owner }, began)
        quiet = switch?("RBLENS_QUIET")
        at_exit { conclude(session, out, owner, quiet) } if session
      end

      # Only the first Ruby may exit because rblens failed, and only before its program has begun.
      def refuse(error)
        Session.complain(error.message.sub(/\A\w+/) { |option| VARIABLES.fetch(option.to_sym, option) })
        exit(error.is_a?(UsageError) ? 2 : 1) if @claimed
      end

      def now
        Process.clock_gettime(Process::CLOCK_MONOTONIC)
      end

      def setting(name)
        value = ENV.fetch(name, "").strip
        value unless value.empty?
      end

      def switch?(name)
        !%w[0 false no off].include?((setting(name) || "0").downcase)
      end

      def claim
        out = setting("RBLENS_OUT") || "rblens-#{Process.pid}-#{Time.now.strftime("%Y%m%d-%H%M%S")}.rbl"
        @claimed = true
        ENV["RBLENS_OWNER"] = "#{Process.pid} #{now} #{File.absolute_path(out)}"
      end

      # A bare number is seconds, as in the Ruby API.
      def settings
        given = VARIABLES.transform_values { |name| setting(name) }.compact
        given.merge(given.slice(:interval, :duration).transform_values { |text| Float(text, exception: false) || text })
      end

      # The duration runs from the start of the first process. If it is over this returns nil, unless the output is
      # still to be made here.
      def start(out, launch, began)
        @launched = true
        given = settings.merge(out: out, subprocesses: switch?("RBLENS_SUBPROCESSES"))
        duration = Options.new(**given).duration
        if duration && launch.fetch(:append)
          left = duration - (now - began)
          return if left < Native::MIN_INTERVAL && !launch[:concludes]

          given[:duration] = [left, Native::MIN_INTERVAL].max
        end
        FrameworkWatch.start
        Session.new(Options.new(**given), launch).tap(&:start)
      end

      def conclude(session, out, owner, quiet)
        profile = session.stop(keep: owner && !(quiet && out.end_with?(".rbl")))
        Session.complain("#{profile.summary.delete_prefix("rblens: ")}Saved to #{out}") if profile && !quiet
      rescue Error => e
        Session.complain(e.message)
      end
    end
  end
end
