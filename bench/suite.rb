# frozen_string_literal: true

# What `rblens record` adds to a test suite, by the time that RSpec reports for its examples, and for the whole command.
require_relative "turns"
require_relative "../test/apps/matrix/blog"

ROUNDS = Integer(ENV.fetch("ROUNDS", "8"))
COMMANDS = { "none" => [], "rblens" => [Bench::BINARY, "record", "-o", "a.rbl", "--"] }.freeze

def run_suite(env, directory, wrapper)
  output = nil
  whole = Bench.timed do
    output = IO.popen([env, *wrapper, "bundle", "exec", "rspec"], chdir: directory, err: File::NULL, &:read)
  end
  { examples: Float(output.b[/^Finished in ([\d.]+) second/, 1]), whole: whole }
end

rows = %i[rails addressable].map do |suite|
  Dir.mktmpdir do |directory|
    env = Blog.public_send(suite, directory)
    rounds = Turns.rounds(COMMANDS.keys, ROUNDS) { |name| run_suite(env, directory, COMMANDS.fetch(name)) }
    [suite, format("%.2f", rounds.sum { _1.dig("none", :whole) } / ROUNDS), *%i[examples whole].map do |part|
      Turns.percent_above(rounds.map { |round| round.transform_values { _1[part] } }, "rblens", "none")
    end]
  end
end
Bench.table("RSpec under `rblens record`, at 1 ms",
            ["suite", "seconds", "% slower, the examples", "% slower, with loading and the summary"], rows)
