# frozen_string_literal: true

# The viewer in headless Chromium, on a million samples in 200 threads. Each time ends when its frame has been drawn.
require_relative "bench"

RUNS = Integer(ENV.fetch("RUNS", "5"))
DRIVER = File.expand_path("../test/export/readers/viewer.js", __dir__)
STEPS = { "select all 200 threads" => "press:a", "zoom" => "box:26,0.3", "zoom further" => "box:28,0.1",
          "zoom out" => "press:Escape", "select a range" => "drag:1,0.2,0.7", "invert" => "press:i",
          "list the methods" => "press:2" }.freeze

Dir.mktmpdir do |directory|
  recording, page = %w[rbl html].map { |extension| "#{directory}/million.#{extension}" }
  system(File.expand_path("../bench/million", Bench::BINARY), out: recording, exception: true)
  export = Array.new(RUNS) { Bench.timed { system(Bench::BINARY, "export", recording, "-o", page, exception: true) } }
  times = Array.new(RUNS) do
    result = JSON.parse(IO.popen(["node", DRIVER, `command -v chromium;`.chomp, page, *STEPS.values], &:read))
    abort result["problems"].join("\n") if result["problems"].any?
    result["views"].map { |view| view["took"] }
  end
  rows = ["export", "open", *STEPS.keys].zip([export.map { |seconds| seconds * 1000 }, *times.transpose])
  Bench.table("The viewer, a page of #{(File.size(page) / 1e6).round(1)} MB", %w[step ms],
              rows.map { |step, values| [step, Bench::Estimate.of(values)] })
end
