# frozen_string_literal: true

require_relative "../gem/profiling"
require_relative "specimens"

# The fake disk responds only when the program allows it. So a wait for the disk that holds the GVL, or that ignores
# an interrupt, hangs the test.
class SlowDiskTest < RbLensTest
  include Profiling
  include Specimens

  def on_slow_disk(source)
    helpers = <<~RUBY
      require "timeout"
      def stall; File.write("slow", ""); end
      def await_stall; sleep 0.01 until File.exist?("stalled"); end
      def release; File.delete("slow"); end
    RUBY
    run = run!("timeout", "-k", "1", "30", "env", "LD_PRELOAD=#{specimen("slow_disk")}", RUBY, "-I", LIB, "-rrblens",
               program(helpers + source))
    assert_equal "", run.err
    run.out
  end

  def test_profiles_in_memory_start_and_stop_beside_a_stalled_one
    assert_equal "true\n", on_slow_disk(<<~RUBY)
      RbLens.continuous(dir: "profiles", rotate_every: 0.1)
      stall
      await_stall
      p Array.new(5) { RbLens.profile { alpha(0.03) } }.all? { |profile| profile.report.include?("Object#alpha") }
      release
    RUBY
  end

  def test_sampling_goes_on_and_nothing_is_lost
    on_slow_disk('RbLens.profile(out: "a.rbl") { stall; await_stall; alpha(1.6); release }')
    found = report("a.rbl")
    assert_equal [[], nil], [found["warnings"], found["samples"]["lost"]["write_failed"]]
    timing { assert_operator total(found, "alpha"), :>, 1.4 }
  end

  def test_other_threads_run_while_one_starts_or_stops
    on_slow_disk(<<~RUBY)
      stall
      Thread.new { await_stall; release; File.delete("stalled") }.tap { RbLens.start(out: "a.rbl") }.join
      alpha(0.05)
      stall
      Thread.new { await_stall; release }.tap { RbLens.stop }.join
    RUBY
    assert_equal %w[alpha], parts(report("a.rbl"))
  end

  def test_a_stop_takes_interrupts_and_its_recording_is_still_written
    assert_equal "timed out\n", on_slow_disk(<<~RUBY)
      begin
        Timeout.timeout(1) { RbLens.profile(out: "a.rbl") { alpha(0.05); stall } }
      rescue Timeout::Error
        puts "timed out"
      end
      release
    RUBY
    found = report("a.rbl")
    assert_equal [[], %w[alpha]], [found["warnings"], parts(found)]
  end

  def test_a_disk_that_never_answers_does_not_keep_the_program_from_ending
    assert_equal "", on_slow_disk('RbLens.start(out: "a.rbl"); stall; await_stall')
  end
end
