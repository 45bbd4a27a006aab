# frozen_string_literal: true

# What profiling adds to RDoc, to a process with 500 idle threads, and to two threads that pass the GVL.
require_relative "turns"
require_relative "../tools/demo"

Bench.table("rblens's own clock at 1 ms: its CPU time on all threads, as a percentage of the duration",
            %w[program cost],
            [["RDoc", Turns.own_cost { Demo.run }], ["one busy thread", Turns.own_cost { Bench.spin(2) }],
             ["one busy and 500 idle threads", Turns.own_cost(500) { Bench.spin(2) }]])

profilers = ["rblens", *Bench.peers]
rounds = Turns.take(["none", "bare signal", *profilers], 0.0001, :cpu) { Demo.run(%w[optparse.rb]) }
rows = profilers.map { |name| [name, *["none", "bare signal"].map { Turns.percent_above(rounds, name, _1) }] }
Bench.table("RDoc at 100 us, by the process's CPU clock", ["profiler", "% above none", "% above the bare signal"],
            [["bare signal", Turns.percent_above(rounds, "bare signal", "none"), ""], *rows])

# On one core a thread need not wake another CPU, so the GVL passes five times as fast.
free, pinned = [false, true].map do |pin|
  system("taskset", "-cp", "0", Process.pid.to_s, out: File::NULL, exception: true) if pin
  Turns.take(["none", "bare signal", *profilers], 0.001, :wall) { Bench.ping_pong(pin ? 10_000 : 3000) }
end
rows = ["bare signal", *profilers].map do |name|
  [name, *[free, pinned].map { Turns.percent_above(_1, name, "none") }]
end
Bench.table("Two threads passing the GVL, at 1 ms, by the wall clock",
            ["profiler", "% slower", "% slower, both on one core"], rows)
