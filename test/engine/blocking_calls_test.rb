# frozen_string_literal: true

require_relative "../support/engine_helper"
require_relative "specimens"

# A C call that blocks while it holds the GVL is never cut short, unless the signal scheduler was asked for.
class BlockingCallsTest < RbLensTest
  include EngineHelper
  include Specimens

  PROGRAM = <<~RUBY
    require "io/nonblock"
    pipe = IO.popen("sleep 0.2; cat > /dev/null", "w").tap { |io| io.nonblock = false }
    results = [Blocker.write(pipe.fileno, "x" * 1_000_000)]
    calls = -> { Array.new(150) { |n| (n * 20).times { |m| m * m } && (n.odd? ? Blocker.usleep(1) : Blocker.poll(1)) } }
    results += calls.call + Thread.new(&calls).value
    puts results.count(false)
  RUBY

  def cut_short(*options)
    Integer(record(*options, code: PROGRAM, ruby: ["-r", specimen("blocker")]).out)
  end

  { wall: [], cpu: %w[--mode cpu], c_frames: %w[--native], cpu_with_c_frames: %w[--mode cpu --native] }
    .transform_values { |options| options + %w[--interval 100us] }
    .merge(alloc: %w[--mode alloc], retained: %w[--mode retained]).each do |name, options|
    define_method("test_no_call_is_cut_short_in_#{name}") { assert_equal 0, cut_short(*options) }
  end

  def test_no_call_is_cut_short_by_the_signal_for_compiled_lines
    skip "Ruby #{RUBY_VERSION} has no YJIT with GVL hooks" unless YJIT && HOOKS
    recorded = record("--interval", "100us", ruby: ["--yjit", "-r", specimen("blocker")], code: <<~RUBY)
      def spin(count)
        count -= 1 while count > 0
      end
      puts Array.new(3000) { |n| spin(n * 50) || (n.odd? ? Blocker.usleep(0) : Blocker.poll(n % 100 / 98)) }.count(false)
    RUBY
    assert_equal "0\n", recorded.out
    spin = function(recorded.report, "Object#spin")
    timing { assert_operator spin["lines"].fetch("2", 0), :>, spin["total"] / 2 }
  end

  def test_the_signal_scheduler_does_cut_them_short
    assert_operator cut_short("--scheduler", "signal", "--interval", "100us"), :>, 0
  end

  def test_a_signal_profile_sends_none_while_a_default_one_is_open
    code = "RbLens.profile { RbLens.profile(scheduler: :signal) { p Array.new(20) { Blocker.usleep(5) }.uniq } }"
    result = run!(RbConfig.ruby, "-I#{BUILD}/lib", "-rrblens", "-r", specimen("blocker"), "-e", code)
    assert_equal "[true]\n", result.out
  end

  def test_their_time_goes_to_the_call
    recorded = record(ruby: ["-r", specimen("blocker")], code: <<~RUBY)
      def timed; before = Time.now; yield; Time.now - before; end
      puts timed { 2.times { Blocker.usleep(200) } }, timed { 60.times { Blocker.poll(5) } }
    RUBY
    found = %w[usleep poll].map { |name| total(recorded.report, "Blocker.#{name}") }
    assert_predicate found.min, :positive?
    timing { recorded.out.split.zip(found) { |truth, seconds| assert_in_epsilon Float(truth), seconds, 0.1 } }
  end

  # `+` has no frame and no safe point, so the last tick before the call finds Ruby code on top.
  def test_their_time_goes_to_the_call_after_a_long_instruction
    File.write(scratch("stuck.rb"), <<~RUBY)
      GC.disable
      text = "x" * 20_000_000
      spawn("sleep 2; kill -9 $PPID")
      Blocker.usleep([text + text, 60_000][1])
    RUBY
    rblens("record", "-q", "-o", "out.rbl", "--", RbConfig.ruby, "-r", specimen("blocker"), "stuck.rb")
    assert_operator total(report("out.rbl"), "Blocker.usleep"), :>, 0.5
  end

  def test_a_program_that_is_killed_in_such_a_call_shows_it
    File.write(scratch("stuck.rb"), 'spawn("sleep 2; kill -9 $PPID"); Blocker.usleep(60_000)')
    rblens("record", "-q", "-o", "out.rbl", "--", RbConfig.ruby, "-r", specimen("blocker"), "stuck.rb")
    assert_operator total(report("out.rbl"), "Blocker.usleep"), :>, 0.5
  end
end
