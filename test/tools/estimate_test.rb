# frozen_string_literal: true

require_relative "../test_helper"
require_relative "../../bench/estimate"

# The statistics behind the benchmarks' figures.
class EstimateTest < Minitest::Test
  Estimate = Bench::Estimate

  def noisy_pairs(seed, count)
    random = Random.new(seed)
    Array.new(count) { [2 + random.rand - 0.5, 4 + random.rand - 0.5] }
  end

  def test_an_outlier_moves_no_ratio
    ratio = Estimate.ratio(([[1.0, 2.0]] * 20) << [50.0, 0.001])
    assert_equal [0.5, 0.5, 0.5], [ratio.value, ratio.low, ratio.high]
  end

  def test_the_interval_holds_the_true_ratio_in_nine_runs_of_ten
    held = (1..20).count { |seed| Estimate.ratio(noisy_pairs(seed, 15)).then { (_1.low.._1.high).cover?(0.5) } }
    assert_operator held, :>=, 18
  end

  def test_a_target_inside_the_interval_is_undecided
    verdicts = [0.9, 1.5, 2.1].map { |target| Estimate.new(1.5, 1.0, 2.0).verdict(target) }
    assert_equal ["0.9: missed", "1.5: undecided", "2.1: met"], verdicts
  end

  def test_rounds_are_added_only_while_the_target_is_undecided
    sizes = [10, 1.5].map do |target|
      values = [1, 2].cycle
      Estimate.until_decided(target, Estimate.method(:of), least: 4, most: 12) { values.next }.size
    end
    assert_equal [4, 12], sizes
  end
end
