# frozen_string_literal: true

# The file, the memory added and the time to stop; then `report` on a million samples.
require_relative "bench"
require_relative "../tools/demo"

RUNS = Integer(ENV.fetch("RUNS", "3"))

# Each writes its profile under `path`, as its users would.
WRITERS = {
  "none" => ->(_path, &work) { work.call },
  "rblens" => ->(path, &work) { RbLens.profile(out: "#{path}.rbl", &work) },
  "stackprof" => ->(path, &work) { StackProf.run(mode: :wall, raw: true, interval: 1000, out: "#{path}.dump", &work) },
  "vernier" => ->(path, &work) { Vernier.profile(interval: 1000, out: "#{path}.json.gz", &work) }
}.freeze

# Returns the file's size, the rise in peak memory before the profiler stops, and the time that it takes to stop.
def measure(name, prepare, work)
  Bench.isolated do
    Dir.mktmpdir do |directory|
      prepare&.call
      before = Bench.peak_memory
      ended = memory = nil
      WRITERS.fetch(name).call("#{directory}/profile") do
        work.call
        memory = Bench.peak_memory - before
        ended = Bench.wall
      end
      [Dir.glob("#{directory}/*").sum { |file| File.size(file) } / 1024.0, memory, (Bench.wall - ended) * 1000]
    end
  end
end

def medians(name, prepare, work)
  Array.new(RUNS) { measure(name, prepare, work) }.transpose.map { |values| values.sort[RUNS / 2] }
end

def rows(title, names, prepare = nil, &work)
  base = medians("none", prepare, work)[1]
  found = names.to_h { |name| [name, medians(name, prepare, work)] }
  found.map do |name, (size, memory, stop)|
    ratio = found.key?("vernier") ? format("%.3f", size / found["vernier"].first) : ""
    [title, name, size.round(1), ratio, (memory - base).round(1), stop.round(1)]
  end
end

all = ["rblens", *Bench.peers]
Bench.table("At 1 ms; medians of #{RUNS} runs",
            ["program", "profiler", "file, KB", "to Vernier's", "MB added", "stop, ms"],
            [*rows("RDoc", all) { Demo.run },
             *rows("RDoc, ten times", %w[rblens]) { 10.times { Demo.run } },
             *rows("GVL ping-pong", all) { Bench.ping_pong(40_000) },
             *rows("GVL ping-pong, ten times", %w[rblens]) { Bench.ping_pong(400_000) },
             *rows("500 idle threads", all, -> { Bench.park_threads(500) }) { Bench.spin(2) }])

Dir.mktmpdir do |directory|
  path = "#{directory}/million.rbl"
  system(File.expand_path("../bench/million", Bench::BINARY), out: path, exception: true)
  times = [[], ["--json"]].map do |options|
    runs = Array.new(5) { Bench.timed { system(Bench::BINARY, "report", *options, path, out: File::NULL, exception: true) } }
    [["report", *options].join(" "), Bench::Estimate.of(runs)]
  end
  Bench.table("A million samples", %w[command seconds], times)
end
