# frozen_string_literal: true

require "tmpdir"
require_relative "bench"

# What the benchmarks of the outside engines share. RBSPY names the peer.
module Outside
  ROUNDS = Integer(ENV.fetch("ROUNDS", "7"))
  RBSPY = ENV.fetch("RBSPY", "rbspy")
  SCRATCH = Dir.mktmpdir("rblens-bench")
  RECORDING = "#{SCRATCH}/a.rbl"
  at_exit { FileUtils.remove_entry(SCRATCH) }
  abort "#{RBSPY} is missing. 'tools/setup bench' installs it." unless system(RBSPY, "--version", out: File::NULL)

  def rblens_command(engine, pid, rate, seconds)
    [Bench::BINARY, "record", "-q", "--engine=#{engine}", "--pid=#{pid}", "--interval=#{1_000_000 / rate}us",
     "--duration=#{seconds}s", "-o", RECORDING]
  end

  def rbspy_command(pid, rate, seconds)
    [RBSPY, "record", "--silent", "--pid=#{pid}", "--rate=#{rate}", "--duration=#{seconds}", "--format=collapsed",
     "--file=#{SCRATCH}/a.txt", "--raw-file=#{SCRATCH}/a.gz"]
  end

  def bare_command(name, *arguments)
    [File.expand_path("../bench/#{name}", Bench::BINARY), *arguments.map(&:to_s)]
  end

  def last_report
    JSON.parse(IO.popen([Bench::BINARY, "report", "--json", RECORDING], &:read))
  end

  def run(*command)
    system(*command, %i[out err] => File::NULL, exception: true)
  end

  # Yields the pid of a child that does `work` at a depth, and a pipe to and from it.
  def with_target(work, depth: 30, idle: 0)
    IO.popen("-", "r+") do |child|
      unless child
        $stdout.sync = true
        Bench.park_threads(idle)
        Bench.descend(depth - caller.size) { puts || work.call }
        exit!(0)
      end
      child.gets
      yield(child.pid, child).tap { Process.kill(:KILL, child.pid) }
    end
  end

  def estimates(rounds = ROUNDS, &round)
    Array.new(rounds, &round).transpose.map { |values| Bench::Estimate.of(values) }
  end
end
