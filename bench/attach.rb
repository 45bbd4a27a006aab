# frozen_string_literal: true

# The attach engine beside rbspy: its own CPU time, the target's pause, and a snapshot's delay.
# With TARGETS=1 it measures only the rows that have a target.
require_relative "outside"

extend Outside # rubocop:disable Style/MixinUsage

SECONDS = 1
LEAST_TICKS = 400 # or the noise of starting up decides a cost
TARGET = 20 # rbspy's CPU time to ours, at depth 30

# Each records a process at a rate, and returns a lambda that counts the samples afterwards.
TOOLS = {
  "rblens" => lambda do |pid, rate, seconds|
    run(*rblens_command("attach", pid, rate, seconds))
    -> { last_report["samples"]["recorded"] }
  end,
  "rbspy" => lambda do |pid, rate, seconds|
    run(*rbspy_command(pid, rate, seconds))
    -> { File.readlines("#{Outside::SCRATCH}/a.txt").sum { |line| line.split.last.to_i } }
  end,
  "bare stop" => lambda do |pid, rate, seconds|
    run(*bare_command("bare_pause", pid, "#{1_000_000 / rate}us", rate * seconds))
    -> { rate * seconds }
  end
}.freeze

def children_cpu
  Process.times.then { |times| times.cutime + times.cstime }
end

def longer_run(rate)
  1 + [SECONDS, LEAST_TICKS / rate].max
end

# The tool's microseconds of CPU for a sample, and the percentage of ticks that it delivered. A short run is taken from
# a long one, so that starting up does not count.
def cost(tool, rate, **target)
  longer = longer_run(rate)
  with_target(-> { Bench.spin(600) }, **target) do |pid|
    short, long = [1, longer].map do |seconds|
      before = children_cpu
      count = TOOLS.fetch(tool).call(pid, rate, seconds)
      [children_cpu - before, count.call]
    end
    [(long[0] - short[0]) / (long[1] - short[1]) * 1e6, 100.0 * long[1] / (rate * longer)]
  end
end

# The microseconds for which the target stood still: the median of its longest gaps, as many as there were samples.
def pause(tool, rate, depth)
  with_target(-> { puts JSON.generate(Probe.gaps(SECONDS + 0.5)) }, depth: depth) do |pid, pipe|
    samples = TOOLS.fetch(tool).call(pid, rate, SECONDS).call
    JSON.parse(pipe.gets).max(samples)[samples / 2] * 1e6
  end
end

rows = [100, 1000].product(ENV.key?("TARGETS") ? [30] : [30, 300]).map do |rate, depth|
  rounds = Array.new(Outside::ROUNDS) { TOOLS.keys.map { |tool| cost(tool, rate, depth: depth) } }
  costs, ticks = rounds.map(&:transpose).transpose
  ratios = [0, 2].map { Bench::Estimate.ratio(costs, 1, _1) }
  [rate, depth, *costs.transpose.map { Bench::Estimate.of(_1) }, *ratios,
   *ticks.transpose.first(2).map { Bench::Estimate.of(_1) },
   (ratios.first.verdict(TARGET, at_least: true) if depth == 30)]
end
Bench.table("The tool's CPU time for a sample, in microseconds, and the percentage of ticks delivered",
            ["Hz", "depth", *TOOLS.keys, "rbspy to rblens", "rbspy to bare", "rblens's ticks", "rbspy's",
             "target"], rows)
exit if ENV.key?("TARGETS")

rows = [100, 1000].product([30, 300]).map do |rate, depth|
  [rate, depth, *estimates do
    ours, peers, bare = TOOLS.keys.map { |tool| pause(tool, rate, depth) }
    [ours, peers, bare, ours / bare]
  end]
end
Bench.table("The target's pause, in microseconds", ["Hz", "depth", *TOOLS.keys, "rblens to bare"], rows)

rows = [100, 1000].map do |rate|
  [rate, *estimates do
    one, many = [1, 500].map { |idle| cost("rblens", rate, idle: idle).first }
    [one, many, many / one]
  end]
end
Bench.table("A tick with idle threads, in microseconds", %w[Hz one 500 ratio], rows)

rows = [0, 500].map do |idle|
  with_target(-> { Bench.spin(600) }, depth: 300, idle: idle) do |pid|
    [idle, *estimates do
      [Bench::BINARY, Outside::RBSPY].map { |tool| Bench.timed { run(tool, "snapshot", "--pid=#{pid}") } * 1e3 }
    end]
  end
end
Bench.table("A snapshot at depth 300, in milliseconds", ["idle threads", "rblens", "rbspy (one thread)"], rows)
