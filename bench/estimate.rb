# frozen_string_literal: true

module Bench
  # A statistic of some rounds, with its 95% confidence interval from a percentile bootstrap.
  class Estimate
    RESAMPLES = 2000

    class << self
      def median(values)
        sorted = values.sort
        (sorted[(sorted.size - 1) / 2] + sorted[sorted.size / 2]) / 2.0
      end

      # The median of the values.
      def of(values)
        bootstrap(values) { |sample| median(sample) }
      end

      # The block gets whole rounds, so what slowed one round stays in both sides of a ratio.
      def bootstrap(rounds)
        random = Random.new(1)
        values = Array.new(RESAMPLES) { yield Array.new(rounds.size) { rounds[random.rand(rounds.size)] } }.sort
        new(yield(rounds), values[RESAMPLES / 40], values[-1 - (RESAMPLES / 40)])
      end

      # The ratio of two medians. Each round is a pair, or a Hash with these keys.
      def ratio(rounds, above = 0, below = 1)
        bootstrap(rounds) { |sample| median(sample.map { _1[above] }) / median(sample.map { _1[below] }) }
      end

      # Adds `least` rounds at a time, until the estimate that `statistic` makes of them is clear of `target` or there
      # are `most`. Returns the rounds.
      def until_decided(target, statistic, least:, most:, &round)
        rounds = Array.new(least, &round)
        rounds.concat(Array.new(least, &round)) until rounds.size >= most || statistic.call(rounds).decides?(target)
        rounds
      end
    end

    attr_reader :value, :low, :high

    def initialize(value, low, high)
      @value = value
      @low = low
      @high = high
    end

    # The block must keep the order of its arguments.
    def map(&block)
      Estimate.new(*[value, low, high].map(&block))
    end

    def decides?(target)
      high <= target || low > target
    end

    # For a figure that should be at most `target`, or at least that.
    def verdict(target, at_least: false)
      return "#{target}: undecided" unless decides?(target)

      "#{target}: #{(high <= target) == at_least ? "missed" : "met"}"
    end

    def to_s
      format("%<value>.2f (%<low>.2f to %<high>.2f)", value: value, low: low, high: high)
    end
  end
end
