# frozen_string_literal: true

# What profiling adds to two threads that do nothing but pass the GVL.
require_relative "turns"

TARGET = 2 # percent
NAMES = ["bare signal", "bare GVL hook", "rblens", "rblens, signal", *Bench.peers].freeze

def slowdown(rounds, name = "rblens")
  Turns.percent_above(rounds, name, "none")
end

# On one core a thread need not wake another CPU, so the GVL passes five times as fast.
free, pinned = [false, true].map do |pin|
  system("taskset", "-cp", "0", Process.pid.to_s, out: File::NULL, exception: true) if pin
  batches = Bench::Estimate.until_decided(TARGET, ->(all) { slowdown(all.flatten) }, least: 1, most: 3) do
    Turns.take(["none", *NAMES], 0.001, :wall) { Bench.ping_pong(pin ? 5000 : 1000) }
  end
  batches.flatten
end
rows = NAMES.map { |name| [name, slowdown(free, name), slowdown(pinned, name)] }
Bench.table("Two threads passing the GVL, at 1 ms, by the wall clock",
            ["profiler", "% slower", "% slower, both on one core"],
            rows << ["target for rblens", *[free, pinned].map { slowdown(_1).verdict(TARGET) }])
