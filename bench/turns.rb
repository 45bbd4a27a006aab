# frozen_string_literal: true

require_relative "bench"

# The two ways to measure a slowdown: by rblens's own clock, and by a stopwatch.
module Turns
  RUNS = 6
  PAIRS = Integer(ENV.fetch("PAIRS", "40"))

  class << self
    def own_cost(idle_threads = 0, **options, &work)
      Bench.isolated do
        Bench.park_threads(idle_threads)
        100 * RbLens.profile(**options, &work).to_h.fetch("overhead")
      end
    end

    # The machine drifts, so the profilers take short turns, in a new order each round. Returns the rounds' times by
    # name: by one clock, or by each of an Array.
    def take(names, interval, clock, &work)
      rounds(names, PAIRS) do |name|
        GC.start
        seconds = nil
        Bench::PROFILERS.fetch(name).call(interval) { seconds = Bench.timed(clock, &work) }
        seconds
      end
    end

    # The first round only warms up.
    def rounds(names, count)
      random = Random.new(1)
      Array.new(count + 1) { names.shuffle(random: random).to_h { |name| [name, yield(name)] } }.drop(1)
    end

    def percent_above(rounds, name, base)
      Bench::Estimate.ratio(rounds, name, base).map { |ratio| 100 * (ratio - 1) }
    end
  end
end
