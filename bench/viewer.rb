# frozen_string_literal: true

# The viewer in headless Chromium, on a million samples in 200 threads. Each time ends when its frame has been drawn.
require_relative "bench"

RUNS = Integer(ENV.fetch("RUNS", "5"))
DRIVER = File.expand_path("../test/export/readers/viewer.js", __dir__)
# Steps without a title go down the trunk that all stacks share, to where the graph has most boxes.
STEPS = [["select one thread", "press:BracketRight"], ["select all 200 threads", "press:a"],
         *[[nil, "press:ArrowDown"]] * 27, %w[zoom press:Enter],
         *[[nil, "press:ArrowDown"]] * 8, ["zoom further", "press:Enter"], ["zoom out", "press:Escape"],
         ["select a range", "drag:1,0.2,0.7"], ["select all the time again", "press:Escape"], %w[invert press:i],
         ["list the methods", "press:2"], ["summarize", "press:4"], ["summarize a range", "drag:1,0.2,0.7"]].freeze
MOST_TO_OPEN = 2000 # ms
TITLES = ["open", *STEPS.map(&:first)].freeze

# A step that did nothing would be quick.
def check_zooms(views)
  first, second, out = ["zoom", "zoom further", "zoom out"].map { |title| views[TITLES.index(title)] }
  weights = [out, first, second].map { |view| view["box"].last }
  abort "The graph did not zoom: #{weights}" unless weights.first == out["selected"] && weights.uniq.size == 3
end

Dir.mktmpdir do |directory|
  recording, page = %w[rbl html].map { |extension| "#{directory}/million.#{extension}" }
  system(File.expand_path("../bench/million", Bench::BINARY), out: recording, exception: true)
  export = Array.new(RUNS) { Bench.timed { system(Bench::BINARY, "export", recording, "-o", page, exception: true) } }
  times = Array.new(RUNS) do
    result = JSON.parse(IO.popen(["node", DRIVER, `command -v chromium;`.chomp, page, *STEPS.map(&:last)], &:read))
    abort result["problems"].join("\n") if result["problems"].any?
    check_zooms(result["views"])
    result["views"].map { |view| view["took"] }
  end
  rows = ["export", *TITLES].zip([export.map { |seconds| seconds * 1000 }, *times.transpose]).select(&:first)
  Bench.table("The viewer, a page of #{(File.size(page) / 1e6).round(1)} MB", %w[step ms],
              rows.map { |step, values| [step, Bench::Estimate.of(values)] })
  abort "It took over #{MOST_TO_OPEN} ms to open." if times.map(&:first).sort[RUNS / 2] > MOST_TO_OPEN
end
