# frozen_string_literal: true

# One agent on 50 Rubies of every version at hand. Each has three threads asleep, and works for a part of each second.
# With TARGETS=1 it measures only the rows that have a target.
require_relative "turns"

PROCESSES = 50
SECONDS = Integer(ENV.fetch("AGENT_SECONDS", "3"))
ROUNDS = 5
RUBIES = ENV.fetch("RBLENS_RUBIES").split.select { |ruby| system(ruby, "-e0") }
WORKER = <<~RUBY
  def descend(depth, stop); depth > 0 ? descend(depth - 1, stop) : (1000.times { |n| n * n } while Time.now < stop); end
  3.times { Thread.new { sleep } }
  sleep rand
  loop { descend(50, Time.now + Float(ARGV[0])); sleep 1 }
RUBY
WAYS = { "bpf" => %w[--engine bpf], "bpf, cpu mode" => %w[--engine bpf --mode cpu], "attach" => %w[--engine attach],
         "attach, --max-overhead 2%" => %w[--max-overhead 2%] }.freeze
TARGETS = { "bpf" => 1, "attach" => 2 }.freeze

def cpu_of(pid)
  Dir["/proc/#{pid}/task/*/schedstat"].sum { |path| File.read(path).to_i } / 1e9
end

def with_workers(busy)
  parent = fork do
    Process.setpgid(0, 0)
    PROCESSES.times { |index| spawn(RUBIES[index % RUBIES.size], "--disable-gems", "-e", WORKER, busy.to_s) }
    exec("sleep", "3600")
  end
  sleep 3
  yield parent
ensure
  Process.kill("KILL", -parent)
  Process.wait(parent)
end

def recorded(directory)
  found = JSON.parse(IO.popen([Bench::BINARY, "report", "--json", directory], &:read))
  abort "the recording is not whole: #{found["warnings"].first}" unless found["warnings"].empty?
  [found["threads"].uniq { |thread| thread["pid"] }.size, found["samples"]["recorded"]]
end

# Its percentage of a core, its MB, and the processes and ticks that it recorded. Finding the processes is left out.
def measure(parent, options, directory)
  agent = spawn(Bench::BINARY, "agent", "--parent", parent.to_s, "--dir", directory, *options)
  sleep 8
  before = cpu_of(agent)
  seconds = Bench.timed { sleep SECONDS }
  cost = 100 * (cpu_of(agent) - before) / seconds
  memory = File.read("/proc/#{agent}/status")[/VmHWM:\s+(\d+)/, 1].to_i / 1024
  Process.kill("TERM", agent)
  Process.wait(agent)
  [cost, memory, *recorded(directory)]
end

# The seconds of one agent resemble each other more than two agents do, so each round starts a new one.
ways = ENV.key?("TARGETS") ? WAYS.slice(*TARGETS.keys) : WAYS
rounds = with_workers(0.01) do |parent|
  Turns.rounds(ways.keys, ROUNDS) { |name| Dir.mktmpdir { |directory| measure(parent, ways[name], directory) } }
end
rows = ways.keys.map do |name|
  costs, memory, processes, ticks = rounds.map { _1[name] }.transpose
  cost = Bench::Estimate.of(costs)
  [name, cost, memory.max, TARGETS[name]&.then { cost.verdict(_1) }, processes.min, ticks.min]
end
Bench.table("#{PROCESSES} Rubies of #{RUBIES.size} versions, each 1% busy",
            ["engine", "% of a core", "MB", "target", "processes", "ticks"], rows)
