# frozen_string_literal: true

# Native frames beside pf2: the CPU time of a sample, the slowdown of RDoc, and the memory added.
# With TARGETS=1 it measures only the rows that have a target.
require_relative "turns"
require_relative "../tools/demo"

begin
  require "pf2"
rescue LoadError
  abort "pf2 is missing. 'tools/setup bench' installs it."
end

ROUNDS = Integer(ENV.fetch("ROUNDS", "8"))
INTERVAL = 0.001 # pf2's shortest
TOOLS = ["rblens native", "pf2"].freeze

# A spinning thread sees each interruption as a gap in the clock. Other threads' time, and stopping, are added to that.
def spinning_cost(name, depth)
  own = -> { Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) }
  spun = gaps = nil
  all = Bench.timed(:cpu) do
    Bench::PROFILERS.fetch(name).call(INTERVAL) do
      started = own.call
      gaps = Bench.descend(depth - caller.size) { Probe.gaps(2) }
      spun = own.call - started
    end
  end
  (all - spun + gaps.sum) / (2 / INTERVAL)
end

# Its CPU time with the profile's start and stop, the ticks that it lasted, and the rise in peak memory.
def rdoc_cost(name)
  before = Bench.peak_memory
  wall = nil
  cpu = Bench.timed(:cpu) { Bench::PROFILERS.fetch(name).call(INTERVAL) { wall = Bench.timed { Demo.run } } }
  [cpu, wall / INTERVAL, Bench.peak_memory - before]
end

def row(title, pairs)
  ours, theirs = pairs.transpose.map { |values| Bench::Estimate.of(values) }
  [title, ours, theirs, Bench::Estimate.ratio(pairs)]
end

def in_turns(&measure)
  Turns.rounds(["bare signal", *TOOLS], ROUNDS) { |name| Bench.isolated { measure.call(name) } }
end

def added(rounds)
  rounds.map { |round| TOOLS.map { |name| yield(round[name], round["bare signal"]) } }
end

rows = [["RDoc", 0.01, 1], ["RDoc, five times", 0.01, 5], ["RDoc", 0.001, 1]].map do |title, interval, times|
  rounds = Turns.rounds([true, false], times == 1 ? ROUNDS : 3) do |native|
    Turns.own_cost(interval: interval, native: native) { times.times { Demo.run } }
  end
  with, without = [true, false].map { |native| Bench::Estimate.of(rounds.map { _1[native] }) }
  [title, (interval * 1e3).round, with, without, Bench::Estimate.ratio(rounds, true, false),
   (with.verdict(0.5) if [interval, times] == [0.01, 1])]
end
Bench.table("rblens's own clock, as a percentage of the duration",
            ["program", "ms", "with C frames", "without", "ratio", "target"], rows)
exit if ENV.key?("TARGETS")

rows = [30, 300].map do |depth|
  rounds = in_turns { |name| spinning_cost(name, depth) }
  row("CPU for a sample at depth #{depth}, us", added(rounds) { |cost, bare| (cost - bare) * 1e6 })
end
rdoc = in_turns { |name| rdoc_cost(name) }
rows << row("CPU for a sample of RDoc, us", added(rdoc) { |(cpu, ticks), (bare)| (cpu - bare) / ticks * 1e6 })
rows << row("Memory added to RDoc, MB", added(rdoc) { |cost, bare| cost.last - bare.last })
Bench.table("Above the bare signal, at 1 ms, with starting and stopping", ["", *TOOLS, "to pf2"], rows)

rounds = Turns.take(["bare signal", "rblens native"], 0.0001, :cpu) { Demo.run(%w[optparse.rb]) }
Bench.table("RDoc at 100 us, by the process's CPU clock", ["profiler", "% above the bare signal"],
            [["rblens native", Turns.percent_above(rounds, "rblens native", "bare signal")]])
