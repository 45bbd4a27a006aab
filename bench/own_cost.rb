# frozen_string_literal: true

# rblens's CPU time at 1 ms by its own clock, beside that of a thread that wakes as often and does nothing.
require_relative "turns"
require_relative "../tools/demo"

OLD_RUBY = ENV.fetch("OLD_RUBY") # one before 3.2, which has no GVL hooks

ROUNDS = 10
BARE = "RDoc, a bare thread's wakings alone"
TARGETS = { "RDoc" => 0.5, "RDoc before Ruby 3.2" => 2 }.freeze

def bare_wakings(&work)
  Bench.isolated do
    Probe.start_bare_thread(0.001)
    seconds = Bench.timed(&work)
    100 * Probe.stop_bare_thread / seconds
  end
end

def on_old_ruby
  Dir.mktmpdir do |directory|
    path = "#{directory}/demo.rbl"
    system({ "GEM_PATH" => nil }, Bench::BINARY, "record", "--quiet", "-o", path, "--", OLD_RUBY,
           File.expand_path("../tools/demo.rb", __dir__), out: File::NULL, exception: true)
    100 * JSON.parse(IO.popen([Bench::BINARY, "report", "--json", path], &:read)).fetch("overhead")
  end
end

programs = { "RDoc" => -> { Turns.own_cost { Demo.run } },
             "RDoc before Ruby 3.2" => -> { on_old_ruby },
             BARE => -> { bare_wakings { Demo.run } },
             "RDoc, `scheduler: :signal`" => -> { Turns.own_cost(scheduler: :signal) { Demo.run } },
             "one busy thread" => -> { Turns.own_cost { Bench.spin(1) } },
             "one busy and 500 idle threads" => -> { Turns.own_cost(500) { Bench.spin(1) } } }
rounds = Turns.rounds(programs.keys, ROUNDS) { |name| programs[name].call }
rows = programs.keys.map do |name|
  cost = Bench::Estimate.of(rounds.map { _1[name] })
  [name, cost, Bench::Estimate.ratio(rounds, name, BARE), TARGETS[name]&.then { cost.verdict(_1) }]
end
Bench.table("CPU time on all threads at 1 ms, as a percentage of the duration",
            ["program", "cost", "to the bare wakings", "target"], rows)
