# frozen_string_literal: true

require_relative "profiling"

# The stand-ins for stackprof and Vernier must not harm a program. test/apps runs them with their real users.
class StandInsTest < RbLensTest
  include Profiling

  def test_stackprof_results_that_are_never_read_do_not_grow
    runs, samples = evaluate(<<~RUBY)
      require "rblens/stackprof"
      300.times { StackProf.start(mode: :wall, interval: 100); sleep 0.001; StackProf.stop }
      GC.start
      [ObjectSpace.each_object(RbLens::StackProfTally::Run).count, StackProf.results[:samples]]
    RUBY
    assert_operator runs, :<, 100
    assert_operator samples, :>=, 2500
  end

  def test_an_interrupted_stackprof_stop_loses_nothing
    assert_equal ["interrupted", false, true], evaluate(<<~RUBY)
      require "rblens/stackprof"
      StackProf.start(mode: :wall)
      alpha
      counting = TracePoint.new(:call) { |point| Thread.current.raise("interrupted") if point.method_id == :unfolder }
      [(counting.enable { StackProf.stop } rescue $!.message), StackProf.running?,
       StackProf.results[:frames].values.any? { |frame| frame[:name] == "Object#alpha" }]
    RUBY
  end

  def test_a_timeout_passes_through_both_and_ends_their_profiles
    assert_equal [["late", false]] * 2, evaluate(<<~RUBY)
      %w[timeout rblens/stackprof rblens/vernier].each { |name| require name }
      [StackProf.method(:run), Vernier.method(:profile)].map do |run|
        Timeout.timeout(0.1) { run.call { sleep } }
      rescue Timeout::Error
        ["late", RbLens::Native.active?]
      end
    RUBY
  end
end
