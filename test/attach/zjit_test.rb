# frozen_string_literal: true

require_relative "attach_helper"
require_relative "../support/truth_checks"

# From Ruby 4.1 the frames that ZJIT runs can be read only with the native stack.
class AttachZjitTest < RbLensTest
  include TruthChecks
  include AttachHelper

  def test_no_stack_is_impossible
    assert_only_real_calls call_graph_with_zjit
  end

  def test_nor_without_pauses
    assert_only_real_calls_and_some_torn(12) { call_graph_with_zjit("--engine", "attach", "--nonblocking") }
  end

  def test_frames_that_zjit_runs_have_the_lines_of_rubys_own_backtrace
    needs_zjit
    target = start(<<~RUBY, ruby: [target_ruby, "--zjit"])
      def inner(seconds)
        sleep(seconds)
      end
      def middle(seconds)
        inner(seconds)
      end
      def outer(seconds)
        [seconds].each { middle(_1) }
      end
      parked = thread("parked") { 2001.times { |count| outer(count == 2000 ? 999 : 0) } }
      sleep 0.2 until parked.stop? && sleep(0.1) && parked.stop?
      ready
      gets
      puts parked.backtrace_locations.map(&:label).zip(parked.backtrace_locations.map(&:lineno)).inspect
      sleep
    RUBY
    own = JSON.parse(target.ask).select { |label, _| label.match?(/inner|middle|outer/) }
    frames = snapshot("--pid", target.pid)["parked"]["frames"].map { |frame| frame.values_at("name", "line") }
    assert_equal [4, own.sort], [own.size, (frames & own).sort]
  end
end
