# frozen_string_literal: true

require "etc"
require "timeout"
require_relative "../test_helper"

# Runs programs under an engine: unless a test says otherwise the in-process one, with the Ruby that runs the tests.
module EngineHelper
  WORKLOADS = File.join(RbLensTest::ROOT, "test/workloads")
  HAZARDS = File.join(RbLensTest::ROOT, "test/hazards")
  JIT_LINES = File.join(WORKLOADS, "jit_lines.rb")
  HOOKS = Gem::Version.new(RUBY_VERSION) >= Gem::Version.new("3.2")
  YJIT = defined?(RubyVM::YJIT) ? true : false

  # The last line of a program with M:N threads. On a busy machine Ruby 4.0.6 can crash as it frees their VM, with or
  # without a profiler. Finalizers run before that, and after the exit handlers.
  SKIP_TEARDOWN = "$stdout.flush; ObjectSpace.define_finalizer($last = Object.new, proc { exit!(0) })"

  # `took` is the whole command's "wall" and "cpu" time, as its parent measured them.
  Recorded = Struct.new(:out, :path, :report, :took)

  singleton_class.attr_accessor :bpf_verdict

  def engine
    "inproc"
  end

  def shortest_interval
    engine == "bpf" ? "250us" : "100us"
  end

  def target_ruby
    RbConfig.ruby
  end

  # Without the rights or the kernel for it, the test is skipped. A program that does not load is a failure.
  def needs_bpf
    verdict = EngineHelper.bpf_verdict ||= rblens("doctor", "--pid", Process.pid.to_s).out[/^\w+ +eBPF .*/]
    skip verdict[/eBPF needs.*|this rblens was built.*/] if verdict.match?(/eBPF needs|was built without/)
  end

  # How long a recorded program may run, in seconds. The arm64 Ruby runs under qemu-user, several times slower.
  def time_limit
    RbLensTest::BUILD.include?("debian-arm64/host") ? 60 : 20
  end

  # The words of a command that runs the Ruby.
  def launcher
    []
  end

  # Records a file, or with `code:` a script, and fails unless it succeeds in time.
  def record(*options, file: nil, code: nil, ruby: [], env: {})
    File.write(file = scratch("program.rb"), code) if code
    path = scratch("out.rbl")
    command = ["timeout", "-k", "5", time_limit.to_s, RbLensTest::RBLENS, "record", "-q", "-o", path,
               "--engine", engine, *options, "--", *launcher, target_ruby, *ruby, file]
    before = parents_clocks
    # A child that outlives the command, and hangs, keeps its output open.
    run = Timeout.timeout(time_limit + 10) { run_command(*command, env: env) }
    took = parents_clocks.merge(before) { |_, now, start| now - start }
    assert_predicate run.status, :success?, "#{command.join(" ")} failed:\n#{run.out.scrub}#{run.err.scrub}"
    Recorded.new(run.out, path, report(path), took)
  end

  def parents_clocks
    { "wall" => Process.clock_gettime(Process::CLOCK_MONOTONIC), "cpu" => Process.times.then { _1.cutime + _1.cstime } }
  end

  # Each distinct stack as its names, root first, with its weight in seconds.
  def stacks(path, *filters)
    rblens!("export", path, "--format", "collapsed", *filters).out.lines.to_h do |line|
      names, _, weight = line.chomp.rpartition(" ")
      [names.split(";"), Integer(weight) / 1e6]
    end
  end

  def function(report, name)
    report["functions"].find { |row| row["name"] == name } || flunk("no function is named #{name}")
  end

  def total(report, name)
    report["functions"].select { |function| function["name"] == name }.sum { |function| function["total"] }
  end

  def thread_named(report, name)
    report["threads"].find { |thread| thread["name"] == name } || flunk("no thread is named #{name}")
  end

  # For a recording of JIT_LINES. Only the lines that run may have time, and each within 5 points of its stopwatch.
  def assert_true_lines(recorded)
    work = function(recorded.report, "Object#work")
    assert_empty work["lines"].keys & lines_with("# never")
    shares = JSON.parse(recorded.out)
    assert_equal lines_with(" lap(__LINE__)"), shares.keys
    timing { shares.each { |line, share| assert_in_delta share, work["lines"].fetch(line, 0) / work["total"], 0.05 } }
  end

  def lines_with(text)
    File.foreach(JIT_LINES).with_index(1).filter_map { |line, number| number.to_s if line.include?(text) }
  end

  def before_setup
    super
    @test_began = parents_clocks["wall"]
  end

  # Recorded and lost ticks together make up the time that passed, which other clocks put between `least` and `most`
  # seconds. The modes that count objects or calls have no such bounds.
  def assert_ticks_add_up(report, least: 0, most: most_seconds(report))
    samples, mode, interval = report.values_at("samples", "mode", "interval")
    ticks = samples["recorded"] + samples["lost"].values.sum
    assert_equal samples["expected"], ticks
    return unless %w[wall cpu].include?(mode)

    # The first and the last tick, and in cpu mode the rest of each kind of loss, may be rounded away.
    assert_includes ((least / interval) - 2 - samples["lost"].size)..((most / interval) + 2), ticks
  end

  # All the time that the test has taken, for each CPU or for each process.
  def most_seconds(report)
    at_once = report["mode"] == "cpu" ? Etc.nprocessors : report["threads"].uniq { |thread| thread["pid"] }.size
    at_once * (parents_clocks["wall"] - @test_began)
  end
end
