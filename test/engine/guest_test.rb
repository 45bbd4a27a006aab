# frozen_string_literal: true

require_relative "../support/engine_helper"

# Effects on the profiled program that test/hazards does not cover.
class GuestTest < RbLensTest
  include EngineHelper

  WORK = "def work(count); count.times { |n| n * n }; end\n"

  def test_wrapped_methods_survive_when_every_object_moves
    code = "GC.verify_compaction_references(expand_heap: true, toward: :empty) if RUBY_VERSION >= '3.2'; GC.start; p 1"
    assert_equal "1\n", record(code: code).out
  end

  def test_only_the_signal_scheduler_installs_a_signal
    code = "#{WORK}work(200_000); puts File.read('/proc/self/status')[/SigCgt:\\s+(\\h+)/, 1].hex >> 34"
    %w[auto thread].each { |scheduler| assert_equal "0\n", record("--scheduler", scheduler, code: code).out }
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

  def test_every_signal_may_be_reset_or_trapped_during_any_profile
    actions = ['trap(signal, "SYSTEM_DEFAULT")', "Signal.trap(signal) { count += 1 }"]
    ["", "scheduler: :signal", "native: true"].product(actions) do |options, action|
      output = run!(RbConfig.ruby, "-I#{BUILD}/lib", "-rrblens", "-e", WORK + <<~RUBY).out
        count = 0
        RbLens.start(#{options})
        work(300_000)
        (1..64).each { |signal| #{action} rescue nil }
        def later; work(3_000_000); end
        later
        p [count, RbLens.stop.report.include?("Object#later")]
      RUBY
      assert_equal "[0, true]\n", output, "#{options} #{action}"
    end
  end

  # An interrupt would make the loop finish in the interpreter, which Ruby counts as a side exit.
  def test_a_compiled_loop_stays_compiled
    skip "Ruby #{RUBY_VERSION} has no YJIT that counts" unless YJIT && HOOKS
    recorded = record("--interval", "250us", ruby: ["--yjit", "--yjit-stats=quiet"], code: <<~RUBY)
      def spin(count); i = 0; i += 1 while i < count; end
      def blocks(count); i = 0; yield(i += 1) while i < count; end
      def both(count); spin(count); blocks(count) { |n| n & 3 }; end
      100.times { both(10) }
      before = RubyVM::YJIT.runtime_stats[:side_exit_count]
      500.times { both(10_000) }
      puts RubyVM::YJIT.runtime_stats[:side_exit_count] - before
    RUBY
    assert_operator Integer(recorded.out), :<, 50 + (recorded.report["samples"]["recorded"] / 20)
    %w[spin blocks].each { |name| assert_operator total(recorded.report, "Object##{name}"), :>, 0 }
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
    report = record("--scheduler", "signal", code: code).report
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
