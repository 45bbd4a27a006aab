# frozen_string_literal: true

# The CPU time of one sample, on all threads, in a tight loop. rblens's includes naming, compressing and stopping;
# the peers' leaves out making their results.
require_relative "bench"

ROUNDS = 11

# Each takes a lambda that runs the loop, gives it the way to sample, and returns the CPU time.
SAMPLERS = {
  "none" => ->(run) { Bench.timed(:cpu) { run.call(-> { Probe.nothing }) } },
  "rblens" => ->(run) { Bench.timed(:cpu) { RbLens.profile(interval: 60) { run.call(-> { Probe.tick }) } } },
  "stackprof" => lambda do |run|
    StackProf.start(mode: :custom, raw: true)
    Bench.timed(:cpu) { run.call(-> { StackProf.sample }) }.tap { StackProf.stop && StackProf.results }
  end,
  "vernier" => lambda do |run|
    collector = Vernier::Collector.new(:custom)
    collector.start
    Bench.timed(:cpu) { run.call(-> { collector.sample }) }.tap { collector.stop }
  end
}.freeze

def left(sample)
  sample.call
end

def right(sample)
  sample.call
end

# No sample has the stack of the one before, so none can be merged with it.
def leaf_changes(depth, count, sample)
  Bench.descend(depth - caller.size - 4) { (count / 2).times { [left(sample), right(sample)] } }
end

# The worst case for rblens: two stacks that differ from the root.
def all_changes(depth, count, sample)
  depth -= caller.size
  (count / 2).times do
    Bench.descend(depth) { sample.call }
    Bench.descend(depth) { sample.call }
  end
end

# The microseconds that a sample adds: rblens's, then each peer's.
def costs(shape, depth, count)
  run = ->(sample) { send(shape, depth, count, sample) }
  base, *times = ["none", "rblens", *Bench.peers].map { |name| Bench.isolated { SAMPLERS.fetch(name).call(run) } }
  times.map { |time| (time - base) / count * 1e6 }
end

def row(shape, depth, count)
  rounds = Array.new(ROUNDS) { costs(shape, depth, count) }
  ratios = rounds.map { |ours, *peers| ours / peers.min } if Bench.peers.any?
  [shape.to_s.tr("_", " "), depth, *rounds.transpose.map { |values| Bench::Estimate.of(values) },
   ratios && Bench::Estimate.of(ratios)]
end

rows = { 30 => 200_000, 300 => 40_000, 2000 => 10_000 }.map { |depth, count| row(:leaf_changes, depth, count) }
rows << row(:all_changes, 300, 10_000)
Bench.table("One sample, in microseconds", ["stack", "depth", "rblens", *Bench.peers, "to the cheaper peer"], rows)
