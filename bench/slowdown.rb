# frozen_string_literal: true

# What profiling adds to RDoc, to a process with 500 idle threads, and to two threads that pass the GVL.
require_relative "bench"
require_relative "../tools/demo"

RUNS = 6
PAIRS = Integer(ENV.fetch("PAIRS", "40"))

def own_cost(idle_threads = 0, &work)
  runs = Array.new(RUNS) do
    Bench.isolated do
      Bench.park_threads(idle_threads)
      100 * RbLens.profile(&work).to_h.fetch("overhead")
    end
  end
  Bench::Estimate.of(runs)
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
            [["RDoc", own_cost { Demo.run }], ["one busy thread", own_cost { Bench.spin(2) }],
             ["one busy and 500 idle threads", own_cost(500) { Bench.spin(2) }]])

profilers = ["rblens", *Bench.peers]
rounds = take_turns(["none", "bare signal", *profilers], 0.0001, :cpu) { Demo.run(%w[optparse.rb]) }
rows = profilers.map { |name| [name, percent_above(rounds, name, "none"), percent_above(rounds, name, "bare signal")] }
Bench.table("RDoc at 100 us, by the process's CPU clock", ["profiler", "% above none", "% above the bare signal"],
            [["bare signal", percent_above(rounds, "bare signal", "none"), ""], *rows])

# On one core a thread need not wake another CPU, so the GVL passes five times as fast.
free, pinned = [false, true].map do |pin|
  system("taskset", "-cp", "0", Process.pid.to_s, out: File::NULL, exception: true) if pin
  take_turns(["none", "bare signal", *profilers], 0.001, :wall) { Bench.ping_pong(pin ? 10_000 : 3000) }
end
rows = ["bare signal", *profilers].map { |name| [name, *[free, pinned].map { percent_above(_1, name, "none") }] }
Bench.table("Two threads passing the GVL, at 1 ms, by the wall clock",
            ["profiler", "% slower", "% slower, both on one core"], rows)
