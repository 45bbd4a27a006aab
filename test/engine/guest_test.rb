# frozen_string_literal: true

require_relative "../support/engine_helper"

# Kinds of harm that the hazards do not reach.
class GuestTest < RbLensTest
  include EngineHelper

  WORK = "def work(count); count.times { |n| n * n }; end\n"

  def test_the_thread_scheduler_installs_no_signal_and_no_timer
    code = "#{WORK}work(200_000); puts File.read('/proc/self/status')[/SigCgt:\\s+(\\h+)/, 1].hex >> 34"
    assert_equal "0\n", record("--scheduler", "thread", code: code).out
    refute_equal "0\n", record("--scheduler", "signal", code: code).out
  end

  def test_a_program_may_trap_and_reset_every_real_time_signal
    recorded = record("--scheduler", "signal", "--interval", "100us", code: WORK + <<~RUBY)
      count = 0
      sleeper = Thread.new { work(100_000); sleep; work(100_000) }
      Thread.pass until sleeper.stop?
      before = (35..64).map { |signal| trap(signal) { count += 1 } }
      work(300_000)
      (35..64).each { |signal| Signal.trap(signal, "SYSTEM_DEFAULT") }
      def later; work(3_000_000); end
      sleeper.wakeup.join
      later
      puts count, before.uniq
    RUBY
    assert_equal "0\nSYSTEM_DEFAULT\n", recorded.out
    timing { assert_operator total(recorded.report, "Object#later"), :>, 0.3 * recorded.report["duration"] }
  end

  def test_a_signal_that_is_taken_unseen_soon_stops_coming
    output = run!(RbConfig.ruby, "-I#{BUILD}/lib", "-rrblens", "-e", WORK + <<~RUBY).out
      def spend(seconds); stop = Time.now + seconds; work(10_000) while Time.now < stop; end
      count = 0
      RbLens.profile(scheduler: :signal) do
        (35..64).each { |signal| trap(signal) { count += 1 } }
        spend(0.8)
        count = 0
        spend(0.2)
      end
      puts count
    RUBY
    assert_equal "0\n", output
  end

  def test_a_crash_of_the_program_is_still_reported_by_ruby
    File.write(scratch("crash.rb"), "Process.setrlimit(:CORE, 0); Process.kill(:SEGV, Process.pid); sleep 5")
    plain = run_command(RbConfig.ruby, "crash.rb")
    profiled = rblens("record", "-q", "-o", "out.rbl", "--", RbConfig.ruby, "crash.rb")
    assert_includes profiled.err, "[BUG] Segmentation fault"
    assert_equal 128 + plain.status.termsig, profiled.status.exitstatus
  end

  def test_one_full_collection_frees_a_class_that_was_sampled
    recorded = record("--interval", "100us", code: <<~RUBY)
      class Base; end
      Thread.new { 50.times { Class.new(Base) { def run; 20_000.times { |n| n * n }; end }.new.run } }.join
      2.times { GC.start }
      puts ObjectSpace.each_object(Class).count { |found| found < Base }
    RUBY
    assert_operator Integer(recorded.out), :<=, 5
    assert_operator total(recorded.report, "run"), :>, 0
  end

  def test_sampling_allocates_no_object
    code = "#{WORK}def made; before = GC.stat(:total_allocated_objects); work(2_000_000); sleep 0.01; " \
           "GC.stat(:total_allocated_objects) - before; end; made; puts made"
    assert_equal "0\n", record("--interval", "100us", code: code).out
  end

  def test_sampling_goes_on_when_the_kernel_refuses_timers_and_signals
    code = "#{WORK}Process.setrlimit(:SIGPENDING, 0); Thread.new { work(5_000_000) }.join"
    report = record(code: code).report
    timing { assert_operator total(report, "Object#work"), :>, 0.5 * total(report, "Thread#join") }
  end

  def test_a_stack_that_changes_wholly_between_ticks_does_not_stop_the_program
    report = record("--interval", "50us", code: <<~RUBY).report
      def down(n); n.zero? ? 0 : down(n - 1) + 1; end
      def up(n); n.zero? ? 0 : up(n - 1) + 1; end
      400.times { down(9000); up(9000) }
    RUBY
    assert_ticks_add_up report
    assert_operator total(report, "Object#down"), :>, 0
  end
end
