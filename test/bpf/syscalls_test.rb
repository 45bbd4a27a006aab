# frozen_string_literal: true

require_relative "bpf_helper"

# Syscall mode.
class BpfSyscallsTest < RbLensTest
  include BpfHelper

  WORKLOAD = File.join(WORKLOADS, "syscalls.rb")

  def test_the_counts_are_exactly_the_programs_own
    (TARGET_YJIT ? [[], ["--yjit"]] : [[]]).each do |jit|
      recorded = record("--syscall", "write", file: WORKLOAD, ruby: jit)
      truth = JSON.parse(recorded.out).fetch("writes")
      assert_equal(truth, truth.to_h { |name, _| [name, function(recorded.report, name)["calls"]] })
      assert_equal(%w[write], recorded.report["functions"].filter_map { |row| row["name"] if row["kind"] == "syscall" })
      assert_equal recorded.report["samples"]["expected"], function(recorded.report, "write")["calls"]
    end
  end

  def test_the_reports_tell_which_line_makes_which_call
    recorded = record("--syscall", "write,openat", file: WORKLOAD)
    rows = recorded.report["syscalls"].map { |row| row.values_at("name", "function", "file", "line", "calls") }
    assert_includes rows, ["write", "block in Writer#seldom", WORKLOAD, 10, 700]
    assert_includes rows, ["openat", "<main>", WORKLOAD, 14, 1]
    assert_match(/^ +3,000 +\S+ +\S+  write in block in Writer#often at \S+syscalls.rb:6$/,
                 rblens!("report", recorded.path).out)
    assert(stacks(recorded.path).keys.any? { |names| names.last(2) == ["IO#syswrite", "write"] })
  end

  # Each program lives for a millisecond.
  def test_a_launched_ruby_is_held_at_both_ends_and_after_an_exec
    File.write(scratch("brief.rb"), "GC.disable; def brief; STDOUT.syswrite 'x'; end; brief")
    (["load './brief.rb'", "exec #{TARGET.dump}, '--disable-gems', 'brief.rb'"] * 3).each do |code|
      whole = record("--syscall", "write", code: code, ruby: ["--disable-gems"]).report
      assert_equal([1, 1], %w[Object#brief IO#syswrite].map { |name| function(whole, name)["calls"] })
    end
  end

  def test_a_call_that_blocks_has_its_time_and_counts_once
    recorded = record("--mode", "syscall", code: <<~RUBY)
      def wait; IO.select([IO.pipe.tap { |pair| @kept = pair }.first], nil, nil, 1.6); end
      wait
    RUBY
    row = recorded.report["syscalls"].first
    assert_equal ["Object#wait", 1], row.values_at("function", "calls")
    timing do
      assert_in_delta 1.6, row["seconds"], 0.1
      assert_in_delta 1.6, thread_named(recorded.report, "main")["states"]["idle"], 0.1
    end
  end

  def test_no_other_process_is_seen
    busy = start("ready; File.open(File::NULL, 'w') { |io| loop { 10.times { io.syswrite 'x' } && sleep(0.001) } }")
    quiet = start("ready; sleep")
    whole = JSON.parse(run!("sh", "-c", "#{RBLENS} record -q --syscall write --duration 200ms --pid #{quiet.pid} " \
                                        "-o - | #{RBLENS} report --json -").out)
    assert_equal ["bpf", "syscall", 0], [*whole.values_at("engine", "mode"), whole["samples"]["expected"]]
    assert_operator attach(busy.pid, "--syscall", "write", duration: "100ms")["samples"]["recorded"], :>, 100
  end

  def test_wrong_usage
    { %w[--syscall writ] => /cannot be 'writ'.*such as write\./, %w[--syscall ,] => /cannot be ''/,
      %w[--syscall write --mode cpu] => /for --mode syscall/, %w[--mode syscall --interval 1ms] => /every call/,
      %w[--mode syscall --engine attach] => /from the kernel/, %w[--engine bpf --nonblocking] => /from the kernel/,
      %w[--syscall write --engine inproc] => /from inside/ }.each do |words, text|
      run = rblens("record", *words, "--", "touch", "ran")
      assert_equal [2, true, false], [run.status.exitstatus, text.match?(run.err), File.exist?(scratch("ran"))], run.err
    end
    assert_match(/top has no syscall mode/, rblens("top", "--mode", "syscall", "--pid", "1").err)
  end
end
