# frozen_string_literal: true

# What StackProf.stop and StackProf.results cost in the stand-in and in the real gem, for about 30,000 deep samples.
require_relative "bench"

SAMPLES = 30_000
INTERVAL = 100 # microseconds
RUNS = Integer(ENV.fetch("RUNS", "3"))
SETTINGS = [[:wall, 300, true], [:wall, 300, false], [:custom, 300, true]].freeze # mode, depth and raw
LIBRARIES = { "rblens" => "#{RbLens::Extension::LIB}/rblens/stackprof", "stackprof" => "stackprof" }.freeze

# The last ten calls are made from either of two lines, so that a sample seldom has the stack of the one before.
def descend(depth, path, &leaf)
  return yield if depth.zero?
  return descend(depth - 1, path, &leaf) if depth < 10 && path[depth] == 1

  descend(depth - 1, path, &leaf)
end

def work(mode, depth)
  random = Random.new(1)
  return SAMPLES.times { descend(depth, random.rand(1024)) { StackProf.sample } } if mode == :custom

  finish = Bench.wall + (SAMPLES * INTERVAL / 1e6)
  descend(depth, random.rand(1024)) { 500.times { nil } } while Bench.wall < finish
end

# The samples taken, and the CPU time for each, in microseconds: of the run, and of stop and results.
def measure(library, mode, depth, raw)
  Bench.isolated do
    require library
    StackProf.start(mode: mode, interval: INTERVAL, raw: raw)
    running = Bench.timed(:cpu) { work(mode, depth) }
    samples = nil
    stopping = Bench.timed(:cpu) { StackProf.stop && (samples = StackProf.results[:samples]) }
    [samples, running * 1e6 / samples, stopping * 1e6 / samples]
  end
end

rows = SETTINGS.product(LIBRARIES.to_a).map do |setting, (name, library)|
  samples, running, stopping = Array.new(RUNS) { measure(library, *setting) }.transpose.map { _1.sort[RUNS / 2] }
  [*setting, name, samples, setting.first == :custom ? running.round(1) : "", stopping.round(1)].map(&:to_s)
end
Bench.table("CPU time for each sample; medians of #{RUNS} runs",
            ["mode", "depth", "raw", "profiler", "samples", "running, us", "stop and results, us"], rows)
