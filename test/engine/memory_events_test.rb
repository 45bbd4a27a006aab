# frozen_string_literal: true

require_relative "../support/engine_helper"

# The memory modes through Ractors, stack overflows and every way for a program to end.
class MemoryEventsTest < RbLensTest
  include EngineHelper

  PRELUDE = <<~RUBY
    Warning[:experimental] = false
    Kept = Class.new; Freed = Class.new; Late = Class.new
    def result(ractor); ractor.respond_to?(:value) ? ractor.value : ractor.take; end
  RUBY

  def counts(report, *names)
    names.map { |name| report["classes"].find { |row| row["class"] == name }&.fetch("objects") || 0 }
  end

  def retained(code)
    File.write(scratch("app.rb"), PRELUDE + code)
    rblens("record", "-q", "--mode", "retained", "-o", "out.rbl", "--", RbConfig.ruby, "app.rb")
    report("out.rbl")
  end

  def needs_ractors
    skip "Ruby #{RUBY_VERSION} has no Ractors" unless defined?(Ractor)
  end

  def test_a_killed_program_leaves_its_leak_and_not_its_garbage
    found = retained(<<~RUBY)
      $leak = []
      200.times { 100.times { $leak << Kept.new; 20.times { Freed.new } }; sleep 0.005 }
      sleep 2
      Process.kill(:KILL, Process.pid)
    RUBY
    kept, freed = counts(found, "Kept", "Freed")
    assert_equal 20_000, kept
    assert_operator freed, :<, 100
    assert_operator found["classes"].find { |row| row["class"] == "Kept" }["bytes"], :>=, 20_000 * 40
    assert_match(/no last full GC, so it shows what was alive \d\.\d s before its end/, found["warnings"].join)
    assert_operator found["samples"]["lost"]["exited"], :>, 0
  end

  def test_what_was_freed_before_a_kill_is_taken_back
    found = retained(<<~RUBY)
      $held = Array.new(5000) { Freed.new }
      $kept = Array.new(300) { Kept.new }
      GC.start; sleep 1.6
      $held.clear; GC.start; sleep 1.6
      Process.kill(:KILL, Process.pid)
    RUBY
    assert_equal 300, counts(found, "Kept").first
    assert_operator counts(found, "Freed").first, :<, 10
  end

  def test_a_failed_exec_leaves_no_false_leak
    found = retained(<<~RUBY)
      $held = Array.new(5000) { Freed.new }
      $kept = Array.new(300) { Kept.new }
      (exec "./no-such-program" rescue nil)
      $held.clear
      $late = Array.new(200) { Late.new }
    RUBY
    assert_equal [[300, 200], []], [counts(found, "Kept", "Late"), found["warnings"]]
    assert_operator counts(found, "Freed").first, :<, 10
  end

  def test_a_profile_that_is_never_stopped_is_kept
    ["", "exit", "raise 'bad'", "Process.kill(:TERM, $$); sleep"].each do |ending|
      run_command(RbConfig.ruby, "-I#{BUILD}/lib", "-rrblens", "-e", <<~RUBY)
        #{PRELUDE}RbLens.start(mode: :retained, out: "out.rbl")
        $kept = Array.new(300) { Kept.new }
        3000.times { Freed.new }
        #{ending}
      RUBY
      found = report("out.rbl")
      assert_equal [[300], []], [counts(found, "Kept"), found["warnings"]], ending
      assert_operator counts(found, "Freed").first, :<, 10
    end
  end

  def test_sampling_goes_on_after_a_ractor_whose_own_objects_are_counted_as_lost
    needs_ractors
    recorded = record("--mode", "alloc", code: PRELUDE + <<~RUBY)
      100.times { Kept.new }
      puts result(Ractor.new { Array.new(5000) { |n| n.to_s }.size })
      Thread.pass until Ractor.count == 1
      sleep 0.01 until (@rounds = @rounds.to_i + 1) > 30
      3.times { GC.start; 2000.times { Late.new } }
    RUBY
    assert_equal ["5000\n", 100], [recorded.out, counts(recorded.report, "Kept").first]
    assert_operator recorded.report["samples"]["lost"]["ractors"], :>=, 4000
    assert_match(/cannot be sampled beside a Ractor/, rblens!("report", recorded.path).out)
    timing { assert_equal 6000, counts(recorded.report, "Late").first }
  end

  # The Ractor's Strings reuse the slots of freed objects, and no allocation hook runs for them.
  def test_what_is_freed_beside_a_ractor_is_no_leak
    needs_ractors
    ["", "go.call"].each do |ending|
      found = retained(<<~RUBY)
        def early; Array.new(20_000) { |n| n.to_s }; end
        $held = early
        $kept = Array.new(300) { Kept.new }
        ractor = Ractor.new { Ractor.receive }
        go = -> { ractor.send(1); result(ractor) }
        $held.clear
        GC.start
        $unseen = Array.new(40_000) { |n| n.to_s }
        GC.compact
        #{ending}
      RUBY
      assert_equal [300], counts(found, "Kept")
      assert_operator total(found, "Object#early"), :<, 10
    end
  end

  def test_a_rescued_overflow_of_the_native_stack_harms_nothing
    code = PRELUDE + <<~RUBY
      deep = (1..100_000).inject([]) { |inner, _| [inner] }
      overflow = -> { begin; deep.inspect; rescue SystemStackError; nil; end }
      2.times { Thread.new(&overflow).join }
      before = GC.count
      20.times { 50_000.times { Freed.new }; sleep 0.01 }
      $late = Array.new(100) { Late.new }
      puts GC.count > before
    RUBY
    File.write(scratch("plain.rb"), code)
    plain = run_command(RbConfig.ruby, "plain.rb")
    skip "Ruby #{RUBY_VERSION} does not bear it unprofiled" unless plain.out == "true\n"
    %w[alloc retained].each do |mode|
      recorded = record("--mode", mode, code: code)
      assert_equal "true\n", recorded.out
      timing { assert_equal [100], counts(recorded.report, "Late") }
    end
  end
end
