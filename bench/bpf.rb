# frozen_string_literal: true

# The eBPF engine: its time in the target above a bare tick, and its own CPU time and memory beside rbspy.
# With TARGETS=1 it measures only the rows that have a target.
require_relative "outside"
require_relative "../tools/demo"

extend Outside # rubocop:disable Style/MixinUsage

# The engine takes this long to learn that a program collects no garbage.
SETTLING = 6.5

def while_running(command)
  pid = spawn(*command, %i[out err] => File::NULL)
  yield pid
ensure
  Process.kill(:TERM, pid)
  Process.wait(pid)
end

def tick_command(tool, pid, rate)
  return rblens_command("bpf", pid, rate, 60) if tool == "rblens"

  bare_command("bare_tick", pid, "#{1_000_000 / rate}us", "60s")
end

# The microseconds for which a tick stops the target. The kernel's own tick makes shorter gaps, so this is the median of
# the longest, as many as there were ticks.
def gap(tool, pid, pipe, rate)
  while_running(tick_command(tool, pid, rate)) do
    sleep 0.6
    pipe.puts
    JSON.parse(pipe.gets).max(rate)[rate / 2] * 1e6
  end
end

def cpu_of(pid)
  Dir["/proc/#{pid}/task/*/schedstat"].sum { |path| File.read(path).to_i } / 1e9
end

# Its percentage of a core once it has settled, and its peak memory in MB.
def own_cost(command, settling)
  while_running(command) do |pid|
    sleep settling
    before = cpu_of(pid)
    seconds = Bench.timed { sleep 2 }
    [100 * (cpu_of(pid) - before) / seconds, File.read("/proc/#{pid}/status")[/VmHWM:\s+(\d+)/, 1].to_i / 1024.0]
  end
end

programs = { "a loop at depth 300" => [-> { Bench.spin(600) }, 300], "RDoc" => [-> { loop { Demo.run } }, 30] }
rows = programs.map do |title, (work, depth)|
  with_target(work, depth: depth) do |pid|
    rounds = Array.new(title == "RDoc" ? Outside::ROUNDS : 3) do
      ours = own_cost(rblens_command("bpf", pid, 100, 60), SETTLING)
      samples = last_report["samples"]
      [*ours, *own_cost(rbspy_command(pid, 100, 60), 0.5), 100.0 * samples["recorded"] / samples["expected"]]
    end
    columns = rounds.transpose.map { Bench::Estimate.of(_1) }
    [title, *columns, Bench::Estimate.ratio(rounds, 2, 0), (columns.first.verdict(0.5) if title == "RDoc")]
  end
end
Bench.table("The tool's own cost at 100 Hz",
            ["", "rblens, % of a core", "MB", "rbspy, %", "MB", "rblens's ticks, %", "rbspy to rblens", "target"], rows)
exit if ENV.key?("TARGETS")

# Without a GC, since it changes when rblens is woken.
gaps = -> { GC.disable || (puts JSON.generate(Probe.gaps(1)) while $stdin.gets) }
rows = [[100, 30], [100, 300], [1000, 300], [4000, 300]].map do |rate, depth|
  with_target(gaps, depth: depth) do |pid, pipe|
    [rate, depth, *estimates do
      ours, bare = %w[rblens bare].map { |tool| gap(tool, pid, pipe, rate) }
      [ours, bare, ours - bare, (ours - bare) * rate / 1e4]
    end]
  end
end
Bench.table("The target's gap at a tick, in microseconds", ["Hz", "depth", "rblens", "bare tick", "added", "%"], rows)

# What a switch or a call costs, in microseconds.
events = { "a GVL round trip, wall mode" => [-> { Bench.ping_pong(10_000) }, "--mode=wall"],
           "a GVL round trip, cpu mode" => [-> { Bench.ping_pong(10_000) }, "--mode=cpu"],
           "a write to /dev/null" => [-> { File.open(File::NULL, "w") { |io| 10_000.times { io.syswrite("x") } } },
                                      "--syscall=write"] }
rows = events.map do |title, (work, option)|
  with_target(-> { puts Bench.timed(&work) * 100 while $stdin.gets }) do |pid, pipe|
    time = -> { pipe.puts || Float(pipe.gets) }
    [title, *estimates do
      command = [Bench::BINARY, "record", "--engine=bpf", option, "--pid=#{pid}", "-o", Outside::RECORDING]
      [time.call, while_running(command) { sleep(0.5) && time.call }]
    end]
  end
end
Bench.table("Events that the program causes, at depth 30, in microseconds", ["", "alone", "under rblens"], rows)
