# frozen_string_literal: true

# What profiling adds to RDoc, to compiled loops, and to processes with many threads.
require_relative "turns"
require_relative "../tools/demo"

profilers = ["rblens", "rblens, signal", *Bench.peers]

def compiled_loops(count)
  i = 0
  i += 1 while i < count
  count.times { |n| n & 3 }
end

# Each runs in a child, and returns the work.
PROGRAMS = {
  "RDoc" => -> { -> { Demo.run(%w[optparse.rb]) } },
  "RDoc under YJIT" => -> { RubyVM::YJIT.enable && -> { Demo.run(%w[optparse.rb]) } },
  "loops under YJIT" => lambda do
    RubyVM::YJIT.enable
    100.times { compiled_loops(10) }
    -> { 20.times { compiled_loops(1_000_000) } }
  end
}.freeze

rows = PROGRAMS.flat_map do |program, prepare|
  rounds = Bench.isolated { Turns.take(["none", *profilers], 0.001, %i[wall cpu], &prepare.call) }
  profilers.map do |name|
    by_clock = [0, 1].map { |clock| rounds.map { |round| round.transform_values { _1[clock] } } }
    [program, name, *by_clock.map { |times| Turns.percent_above(times, name, "none") }]
  end
end
Bench.table("At 1 ms, beside no profiler", ["program", "profiler", "% slower", "% more CPU, all threads"], rows)

# The process's CPU time for each waking, in microseconds.
def waking_cost(name, threads)
  Bench.isolated do
    count = 0
    threads.times { Thread.new { loop { (count += 1) && sleep(threads / 20_000.0) } } }
    sleep 0.3
    cost = nil
    Bench::PROFILERS.fetch(name).call(0.001) do
      before = count
      cost = Bench.timed(:cpu) { sleep 0.5 } / (count - before) * 1e6
      exit!(0) if $stdout.write(cost) && $stdout.flush # a peer can take minutes to stop
    end
  end
end

rows = [20, 2000].map do |threads|
  rounds = Turns.rounds(["none", *profilers], 8) { |name| waking_cost(name, threads) }
  [threads, *profilers.map { |name| Turns.percent_above(rounds, name, "none") }]
end
Bench.table("Threads that wake 20,000 times a second in all: % more CPU for each waking", ["threads", *profilers], rows)
