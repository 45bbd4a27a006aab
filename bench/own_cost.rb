# frozen_string_literal: true

# rblens's CPU time at 1 ms by its own clock, beside that of a thread that wakes as often and does nothing.
require_relative "turns"
require_relative "../tools/demo"

OLD_RUBY = ENV.fetch("OLD_RUBY") # one before 3.2, which has no GVL hooks

def bare_wakings(&work)
  runs = Array.new(Turns::RUNS) do
    Bench.isolated do
      Probe.start_bare_thread(0.001)
      seconds = Bench.timed(&work)
      100 * Probe.stop_bare_thread / seconds
    end
  end
  Bench::Estimate.of(runs)
end

def on_old_ruby
  runs = Array.new(Turns::RUNS) do
    Dir.mktmpdir do |directory|
      path = "#{directory}/demo.rbl"
      system({ "GEM_PATH" => nil }, Bench::BINARY, "record", "--quiet", "-o", path, "--", OLD_RUBY,
             File.expand_path("../tools/demo.rb", __dir__), out: File::NULL, exception: true)
      100 * JSON.parse(IO.popen([Bench::BINARY, "report", "--json", path], &:read)).fetch("overhead")
    end
  end
  Bench::Estimate.of(runs)
end

rdoc = Turns.own_cost { Demo.run }
old = on_old_ruby
Bench.table("CPU time on all threads at 1 ms, as a percentage of the duration", %w[program cost target],
            [["RDoc", rdoc, rdoc.verdict(0.5)], ["RDoc before Ruby 3.2", old, old.verdict(2)],
             ["RDoc, a bare thread's wakings alone", bare_wakings { Demo.run }],
             ["RDoc, `scheduler: :signal`", Turns.own_cost(scheduler: :signal) { Demo.run }],
             ["one busy thread", Turns.own_cost { Bench.spin(1) }],
             ["one busy and 500 idle threads", Turns.own_cost(500) { Bench.spin(1) }]])
