# frozen_string_literal: true

# What profiling adds to RDoc, to a process with 500 idle threads, and to two threads that pass the GVL.
require_relative "bench"
require_relative "../tools/demo"

RUNS = 6
PAIRS = Integer(ENV.fetch("PAIRS", "40"))

def own_cost(&work)
  Bench::Estimate.of(Array.new(RUNS) { Bench.isolated { 100 * RbLens.profile(&work).to_h.fetch("overhead") } })
end

def spin(seconds)
  stop = Bench.wall + seconds
  10_000.times { |n| n * n } while Bench.wall < stop
end

def with_idle_threads(count)
  queue = Queue.new
  threads = Array.new(count) { Thread.new { queue.pop } }
  Thread.pass until queue.num_waiting == count
  yield
ensure
  queue.close
  threads.each(&:join)
end

def idle_cost(count)
  runs = Array.new(RUNS) { Bench.isolated { with_idle_threads(count) { RbLens.profile { spin(2) }.to_h["overhead"] } } }
  Bench::Estimate.of(runs.map { |overhead| 100 * overhead })
end

# The machine drifts, so the profilers take short turns, in a new order each round. Returns the rounds' times by name.
def take_turns(names, interval, clock, &work)
  random = Random.new(1)
  rounds = Array.new(PAIRS + 1) do
    names.shuffle(random: random).to_h do |name|
      GC.start
      seconds = nil
      Bench::PROFILERS.fetch(name).call(interval) { seconds = Bench.timed(clock, &work) }
      [name, seconds]
    end
  end
  rounds.drop(1)
end

def percent_above(rounds, name, base)
  Bench::Estimate.of(rounds.map { |round| 100 * ((round[name] / round[base]) - 1) })
end

Bench.table("rblens's own clock at 1 ms: its CPU time on all threads, as a percentage of the duration",
            %w[program cost],
            [["RDoc", own_cost { Demo.run }], ["one busy thread", idle_cost(0)],
             ["one busy and 500 idle threads", idle_cost(500)]])

profilers = ["rblens", *Bench.peers]
rounds = take_turns(["none", "bare signal", *profilers], 0.0001, :cpu) { Demo.run(%w[optparse.rb]) }
rows = profilers.map do |name|
  # The profiled run is longer by its signals, and so has more of them.
  per_tick = rounds.map { |round| (round[name] - round["bare signal"]) / round["bare signal"] * 100 }
  [name, percent_above(rounds, name, "none"), Bench::Estimate.of(per_tick)]
end
Bench.table("RDoc at 100 us, by the process's CPU clock", ["profiler", "% above none", "% above the bare signal"],
            [["bare signal", percent_above(rounds, "bare signal", "none"), ""], *rows])

rounds = take_turns(["none", "bare signal", *profilers], 0.001, :wall) { Bench.ping_pong(5000) }
Bench.table("Two threads passing the GVL, at 1 ms, by the wall clock", ["profiler", "% slower"],
            ["bare signal", *profilers].map { |name| [name, percent_above(rounds, name, "none")] })
