# frozen_string_literal: true

require_relative "../support/engine_helper"

# The line of a leaf frame that is in compiled code.
class JitLinesTest < RbLensTest
  include EngineHelper

  CPU = "Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)"
  SPIN = <<~RUBY
    def spin(count)
      i = 0
      i += 1 while i < count
    end
    def spin_for(seconds)
      stop = #{CPU} + seconds
      spin(20_000) while #{CPU} < stop
    end
    def timers = File.read("/proc/self/timers").scan(/^ID/).size
  RUBY

  def setup
    super
    skip "this Ruby has no YJIT for x86-64 Linux with GVL hooks" unless YJIT && HOOKS && RUBY_PLATFORM[/x86_64-linux/]
  end

  [%w[--yjit auto], %w[--yjit signal], *([%w[--zjit auto]] if defined?(RubyVM::ZJIT))].each do |jit, scheduler|
    define_method("test_lines_match_a_stopwatch_with_#{jit.delete("-")}_and_#{scheduler}") do
      assert_true_lines record("--mode", "cpu", "--scheduler", scheduler, file: JIT_LINES, ruby: [jit])
    end
  end

  def test_a_thread_and_a_child_have_lines_once_the_program_turns_yjit_on
    skip "YJIT cannot be turned on at run time" unless RubyVM::YJIT.respond_to?(:enable)
    report = record("--subprocesses", "--mode", "cpu", code: SPIN + <<~RUBY).report
      RubyVM::YJIT.enable
      Thread.new { spin_for(0.2) }.join
      Process.wait(fork { spin_for(0.2) })
    RUBY
    timing { assert_operator share_of(report, "Object#spin", "3"), :>, 0.8 }
  end

  def test_a_recursion_whose_stacks_do_not_repeat_has_lines
    report = record("--mode", "cpu", ruby: ["--yjit"], code: <<~RUBY).report
      def walk(bits, i = 0)
        return (i += 1 while i < 50_000) if bits < 2
        return walk(bits >> 1) if bits.odd?
        walk(bits >> 1)
      end
      stop = #{CPU} + 0.5
      walk(rand(1 << 30)) while #{CPU} < stop
    RUBY
    timing { assert_operator share_of(report, "Object#walk", "2"), :>, 0.8 }
  end

  # The loop was compiled while the number was small. A large one makes each call leave for the interpreter.
  def test_a_frame_that_has_left_compiled_code_has_the_interpreters_line
    report = record("--mode", "cpu", ruby: ["--yjit"], code: <<~RUBY).report
      def leave(number, count)
        number % 7
        number + number
        count -= 1 while count > 0
      end
      100.times { leave(1, 1) }
      stop = #{CPU} + 0.4
      leave(2**62 - 1, 20_000) while #{CPU} < stop
    RUBY
    timing { assert_operator share_of(report, "Object#leave", "4"), :>, 0.8 }
  end

  def test_the_thread_scheduler_sends_no_signal_and_gives_no_line
    recorded = record("--scheduler", "thread", ruby: ["--yjit"], code: "#{SPIN}spin_for(0.2); p timers")
    assert_equal "0\n", recorded.out
    timing { assert_operator share_of(recorded.report, "Object#spin", "3"), :<, 0.2 }
  end

  def test_the_timer_goes_with_the_profile_or_when_the_program_takes_its_signal
    out = run!(RbConfig.ruby, "--yjit", "-I#{BUILD}/lib", "-rrblens", "-e", SPIN + <<~RUBY).out
      def await_timer = (spin_for(0.01) while timers.zero?)
      RbLens.profile { await_timer }
      p timers
      count = 0
      RbLens.profile do
        await_timer
        p (35..64).map { |signal| trap(signal) { count += 1 } }.uniq
        spin_for(0.05)
        (35..64).each { |signal| trap(signal, "SYSTEM_DEFAULT") }
        spin_for(0.05)
      end
      p count
    RUBY
    assert_equal "0\n[\"SYSTEM_DEFAULT\"]\n0\n", out
  end

  private

  def share_of(report, name, line)
    found = function(report, name)
    found["lines"].fetch(line, 0) / found["total"]
  end
end
