# frozen_string_literal: true

require "time"
require_relative "../gem/profiling"

# Programs that run in the background, and the directories of segments that record them.
module FleetHelper
  include Profiling

  def teardown
    @started&.each do |pid|
      Process.kill("KILL", -pid)
      Process.wait(pid)
    rescue Errno::ESRCH, Errno::ECHILD
      next
    end
    super
  end

  def background(*command, env: {}, log: "log")
    pid = spawn(env, *command, chdir: scratch, pgroup: true, %i[out err] => [scratch(log), "a"])
    (@started ||= []) << pid
    pid
  end

  def stop(pid)
    Process.kill("TERM", pid)
    Process.wait2(pid).last
  end

  def segments(directory = "ring")
    Dir.glob("#{scratch(directory)}/*.rbl").sort
  end

  def size_of(directory = "ring")
    Dir.glob("#{scratch(directory)}/**/*").sum { |path| (File.file?(path) && File.size?(path)) || 0 }
  end

  # Each thread is joined into one across all segments, and none of the process's time is missing.
  def assert_seamless(found, pid, slack)
    main, *others = found["threads"].select { |thread| thread["tid"] == pid }
    assert_empty others
    timing { assert_in_delta main["end"] - main["start"], main["states"].values.sum, slack }
  end
end
