# frozen_string_literal: true

# The time and the peak memory of the reading commands on large inputs, beside `go tool pprof -top` on the same stacks.
# BASELINE may name another rblens binary to compare with.
require "fileutils"
require_relative "bench"

TOOLS = File.expand_path("../bench", Bench::BINARY)
BASELINE = ENV.fetch("BASELINE", nil)
ROUNDS = 5

# Seconds, and the peak in MB.
def measure(*command)
  peak = "peak#{Process.pid}"
  seconds = Bench.timed { system("/usr/bin/time", "-f", "%M", "-o", peak, *command, out: File::NULL, exception: true) }
  [seconds, File.read(peak).to_i / 1024.0]
end

# Runs the commands in turn. Returns the seconds of each round, and a row for each command.
def compare(commands, rounds = ROUNDS)
  results = Array.new(rounds) { commands.transform_values { |command| measure(*command) } }
  rows = commands.keys.map do |name|
    seconds, peaks = results.map { |round| round[name] }.transpose
    [name, rounds > 1 ? Bench::Estimate.of(seconds) : seconds.first.round(1), peaks.max.round]
  end
  [results.map { |round| round.transform_values(&:first) }, rows]
end

def rblens(*arguments)
  [Bench::BINARY, *arguments]
end

def ratio_row(title, rounds, above, below, target)
  ratio = Bench::Estimate.ratio(rounds, above, below)
  [title, ratio, ratio.verdict(target)]
end

# pprof gets each stack once, without threads or times, which is the least that it can be given.
def ten_million
  system("#{TOOLS}/million", "100", "10", out: "ten.rbl", exception: true)
  system(*rblens("export", "ten.rbl", "-o", "ten.collapsed"), exception: true)
  system(*rblens("export", "ten.collapsed", "-o", "ten.pb.gz"), exception: true)
  commands = { "report" => rblens("report", "ten.rbl"), "go tool pprof -top" => %w[go tool pprof -top ten.pb.gz] }
  commands["baseline's report"] = [BASELINE, "report", "ten.rbl"] if BASELINE
  rounds, rows = compare(commands)
  _, others = compare({ "report --json" => rblens("report", "--json", "ten.rbl"),
                        "diff" => rblens("diff", "ten.rbl", "ten.rbl"),
                        "export -f collapsed" => rblens("export", "-f", "collapsed", "ten.rbl") }, 1)
  Bench.table("10 million samples", ["command", "seconds", "peak, MB"], rows + others)
  [ratio_row("report to pprof", rounds, "report", "go tool pprof -top", 1),
   *([ratio_row("report to the baseline's", rounds, "report", "baseline's report", 0.5)] if BASELINE)]
end

def larger
  system("#{TOOLS}/million", "100", "100", out: "hundred.rbl", exception: true)
  FileUtils.mkdir("server")
  system("#{TOOLS}/busy_server", "server", "60", exception: true)
  _, rows = compare({ "100 million samples" => rblens("report", "hundred.rbl"),
                      "an hour of a server: 300,000 requests" => rblens("report", "server") }, 1)
  Bench.table("report", ["input", "seconds", "peak, MB"], rows)
end

def many_files
  RbLens.profile(out: "one.rbl") { sleep 0.005 }
  bytes = File.binread("one.rbl")
  commands = [3200, 25_600].to_h do |count|
    FileUtils.mkdir(count.to_s)
    count.times { |index| File.binwrite("#{count}/#{index}.rbl", bytes) }
    [count, rblens("report", count.to_s)]
  end
  rounds, rows = compare(commands)
  Bench.table("report on a directory", ["files", "seconds", "peak, MB"], rows)
  ratio_row("8 times the files", rounds, 25_600, 3200, 10)
end

Dir.mktmpdir do |directory|
  Dir.chdir(directory) do
    ratios = [*ten_million, many_files]
    larger
    Bench.table("Ratios of time", %w[measure ratio target], ratios)
  end
end
