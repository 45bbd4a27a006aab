# frozen_string_literal: true

# The CPU time of one sample, on all threads, in a tight loop. rblens's includes naming, compressing and stopping;
# the peers' leaves out making their results.
require_relative "bench"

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

# The microseconds that a sample adds, by profiler. Medians are subtracted, since one round's difference is noisy.
def added(rounds, count)
  base, *times = rounds.transpose.map { |values| Bench::Estimate.median(values) }
  times.map { |time| (time - base) / count * 1e6 }
end

def to_cheaper_peer(rounds)
  Bench::Estimate.bootstrap(rounds) { |sample| added(sample, 1).then { |ours, *peers| ours / peers.min } }
end

def round(shape, depth, count)
  run = ->(sample) { send(shape, Integer(depth), Integer(count), sample) }
  ["none", "rblens", *Bench.peers].map { |name| Bench.isolated { SAMPLERS.fetch(name).call(run) } }
end

# Each round is a new Ruby. Forks of one share its addresses, whose effect the interval would then leave out.
def row(shape, depth, count, target)
  rounds = Bench::Estimate.until_decided(target, method(:to_cheaper_peer), least: 21, most: 42) do
    JSON.parse(IO.popen([RbConfig.ruby, __FILE__, *[shape, depth, count].map(&:to_s)], &:read))
  end
  costs = (0..Bench.peers.size).map { |index| Bench::Estimate.bootstrap(rounds) { added(_1, count)[index] } }
  ratio = to_cheaper_peer(rounds)
  [shape.to_s.tr("_", " "), depth, *costs, ratio, ratio.verdict(target)]
end

unless ARGV.empty?
  puts JSON.generate(round(*ARGV))
  exit
end

abort "The samples are compared with a peer's. Run 'tools/setup bench'." if Bench.peers.empty?
rows = { 30 => 200_000, 300 => 40_000, 2000 => 10_000 }.map { |depth, count| row(:leaf_changes, depth, count, 0.5) }
rows << row(:all_changes, 300, 10_000, 1.0)
Bench.table("One sample, in microseconds",
            ["stack", "depth", "rblens", *Bench.peers, "to the cheaper peer", "target"], rows)
