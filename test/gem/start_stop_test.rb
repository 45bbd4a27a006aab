# frozen_string_literal: true

require_relative "profiling"

# RbLens.start, stop and running?, and what they leave behind.
class StartStopTest < RbLensTest
  include Profiling

  def test_start_and_stop_bracket_a_profile
    states, hash, value = evaluate(<<~RUBY)
      states = [RbLens.running?, RbLens.start(mode: :cpu), RbLens.running?]
      alpha
      RbLens.profile { beta }
      profile = Thread.new { RbLens.stop }.value
      [states << RbLens.running?, profile, profile.value]
    RUBY
    assert_equal [[false, true, true, false], "cpu", %w[alpha beta], nil], [states, hash["mode"], parts(hash), value]
  end

  def test_the_layout_is_found_whatever_the_program_does_at_the_first_start
    ["2.times { Thread.new { loop { 1 } } }; sleep 0.01; first",
     "other = Thread.new { first }; 1 while other.alive?; other.value",
     "Fiber.new { first }.resume",
     "GC.start(immediate_mark: false, immediate_sweep: false); first",
     "GC.start(immediate_sweep: false); first",
     "Thread.handle_interrupt(IOError => :never) { Thread.current.raise(IOError); $found = first } rescue $found",
     "trap('USR2') { $found = first }; $found = nil; Process.kill('USR2', $$); sleep 0.01 until $found; $found"]
      .each do |source|
      assert_equal "layout", evaluate("def first; RbLens.profile {}; end\n#{source}")["walker"], source
    end
  end

  def test_a_second_start_raises_and_harms_nothing
    message = evaluate(<<~RUBY)
      RbLens.start(out: "a.rbl")
      alpha
      (RbLens.start(out: "a.rbl") rescue "\#{$!.class}: \#{$!.message}").tap { RbLens.stop }
    RUBY
    assert_match(/\ARbLens::UsageError: .*started already.*RbLens.stop/, message)
    assert_equal %w[alpha], parts(report("a.rbl"))
  end

  def test_of_racing_threads_one_starts_and_one_stops
    winners = evaluate(<<~RUBY)
      def race
        Array.new(4) { Thread.new { yield && 1 rescue RbLens::UsageError === $! ? 0 : raise } }.sum(&:value)
      end
      switching = TracePoint.new(:line, :c_return) { Thread.pass }.tap(&:enable)
      Array.new(5) { [race { RbLens.start }, race { RbLens.stop }] }.tap { switching.disable }
    RUBY
    assert_equal [[1, 1]] * 5, winners
  end

  def test_a_failed_start_leaves_nothing_started
    outcomes = evaluate(<<~RUBY)
      [(RbLens.start(out: "missing/a.rbl") rescue $!.class), RbLens.running?, (RbLens.stop rescue $!.class), RbLens.start]
    RUBY
    assert_equal ["RbLens::OutputError", false, "RbLens::UsageError", true], outcomes
  end

  def test_a_trap_handler_can_start_and_stop
    hash = evaluate(<<~RUBY)
      done = []
      trap("USR1") { done << (RbLens.running? ? RbLens.stop : RbLens.start) }
      [1, 2].each { |count| Process.kill("USR1", $$); alpha until done.size == count; beta }
      done.last
    RUBY
    assert_includes parts(hash), "beta"
  end

  def test_a_recording_that_is_never_stopped_is_whole
    evaluate('RbLens.start(out: "a.rbl"); alpha')
    hash = report("a.rbl")
    assert_equal [%w[alpha], []], [parts(hash), hash["warnings"]]
  end

  def test_an_export_that_is_never_stopped_is_made_however_the_program_ends
    { "" => 0, "exit 3" => 3, "raise 'failed'" => 1, "Process.kill(:TERM, $$); sleep" => nil }.each do |ending, status|
      run = run_gem("at_exit { beta }; RbLens.start(out: 'a.collapsed'); Process.wait(fork {}); alpha; #{ending}")
      assert_equal [status, []], [run.status.exitstatus, run.err.lines.grep(/rblens:/)]
      assert_match(/Object#alpha.*Object#beta|Object#beta.*Object#alpha/m, File.read(scratch("a.collapsed")))
      File.delete(scratch("a.collapsed"))
    end
  end

  def test_an_earlier_exit_handler_can_still_stop
    run = run_gem("at_exit { print RbLens.stop.class }; RbLens.start(out: 'a.collapsed'); alpha")
    assert_equal ["RbLens::Profile", ""], [run.out, run.err]
  end

  CYCLES = <<~'RUBY'
    def state
      GC.start
      status = File.read("/proc/self/status")
      { descriptors: Dir.children("/proc/self/fd").size, threads: Dir.children("/proc/self/task").size,
        timers: File.exist?("/proc/self/timers") ? File.read("/proc/self/timers").scan(/^ID:/).size : 0,
        blocked: Dir["/proc/self/task/*/status"].map { |path| File.read(path)[/^SigBlk:\s*(\h+)/, 1] },
        kilobytes: status[/^VmRSS:\s*(\d+)/, 1].to_i }
    end

    def cycles(count)
      count.times do |i|
        RbLens.start(mode: %i[wall cpu][i % 2], scheduler: %i[signal thread auto][i % 3], out: ("a.rbl" if i % 5 == 0))
        RbLens.label(turn: i) { alpha(0.0005) }
        sleep 0.0001
        RbLens.stop
        GC.start if i % 50 == 0
      end
      sleep 0.05
      state
    end

    Thread.new { sleep }
    sleep 0.05
    [state, cycles(100), cycles(400)]
  RUBY

  def test_hundreds_of_cycles_leave_nothing_behind
    skip "it reads /proc" unless File.directory?("/proc/self/task")
    before, warm, after = evaluate(CYCLES)
    kept = %w[descriptors threads timers blocked]
    assert_equal before.slice(*kept), after.slice(*kept)
    assert_operator after["kilobytes"] - warm["kilobytes"], :<, 2000
  end
end
