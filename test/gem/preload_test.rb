# frozen_string_literal: true

require_relative "profiling"
require_relative "../fleet/receiver"

# A disk that stalls, and which threads read the environment: see preload.c.
class PreloadTest < RbLensTest
  include Profiling

  PRELUDE = <<~RUBY
    require "timeout"
    def late; Timeout.timeout(0.5) { yield }; "in time"; rescue Timeout::Error; "late"; end
    def job(ask: false)
      watch = RbLens::RequestProfiler.new(RbLens::Settings.current, :job, "Job")
      (ask ? watch.ask(true) : watch).call { alpha }
    end
    File.write("stall", "")
  RUBY

  def setup
    skip "it needs LD_PRELOAD and /proc" unless RUBY_PLATFORM.include?("linux")
    run!(tool("cc"), "-D_GNU_SOURCE", "-shared", "-fPIC", File.join(__dir__, "preload.c"), "-o", "preload.so", "-ldl")
  end

  def run_gem(source)
    run_command("timeout", "-s", "KILL", "20", "env", "LD_PRELOAD=#{scratch("preload.so")}", RUBY, "--disable-gems",
                "-I", LIB, "-rrblens", program(PRELUDE + source))
  end

  def test_a_save_to_a_stalled_disk_can_be_left
    File.write(scratch("old.rbl"), "old")
    assert_equal "late", evaluate('profile = RbLens.profile { alpha }; late { profile.save("old.rbl") }')
    assert_equal [[], "old"], [Dir.glob(scratch("*.part")), File.read(scratch("old.rbl"))]
  end

  def test_jobs_go_on_and_their_profiles_are_kept_when_the_disk_answers
    run = run_gem(<<~RUBY)
      RbLens.configure(dir: "kept", one_in: 1)
      job
      $stdout.syswrite(late { job(ask: true) })
      Thread.new { sleep 0.2; File.delete("stall") }
      exit!(0)
    RUBY
    assert_equal ["late", ""], [run.out, run.err]
    assert_equal([%w[alpha]] * 2, Dir.glob(scratch("kept/*")).map { parts(report(_1)) })
  end

  def test_credentials_are_read_with_the_gvl_and_may_change
    receiver = Receiver.new.open
    evaluate(<<~RUBY)
      RbLens.continuous(dir: "ring", push: "#{receiver.url}", rotate_every: 0.1)
      ENV["RBLENS_PUSH_TOKEN"] = "new"
      alpha(0.3)
    RUBY
    assert_equal "Bearer new", receiver.accepted.last.headers["authorization"]
  ensure
    receiver&.close
  end
end
