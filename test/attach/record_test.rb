# frozen_string_literal: true

require "net/http"
require "set"
require_relative "attach_helper"

# `rblens record` from outside: how it begins and ends, which processes it follows, and where it writes.
class AttachRecordTest < RbLensTest
  include AttachHelper

  def test_it_stops_after_the_duration_and_names_the_file_for_the_pid
    target = start("ready; burn")
    run = rblens!("record", "--engine", engine, "--pid", target.pid.to_s, "--duration", "500ms")
    name = run.err[/rblens report (rblens-#{target.pid}-\d{8}-\d{6}\.rbl)\n\z/, 1]
    assert_match(/#{engine} engine, every 10ms.*Object#burn/m, run.err)
    timing { assert_in_delta 0.5, report(name)["duration"], 0.05 }
    assert_equal "", run.out
  end

  def test_ctrl_c_and_its_likes_end_a_whole_recording
    target = start("ready; burn")
    %i[INT TERM HUP].each do |signal|
      assert_predicate while_attached(target.pid) { |pid| Process.kill(signal, pid) }.status, :success?
      assert_whole report("out.rbl")
    end
  end

  def test_a_target_that_ends_early_gives_a_whole_recording_and_the_reason
    { "exit" => /has exited/, "Process.kill(:KILL, $$)" => /has exited/,
      "exec('sleep', '30')" => /is no longer Ruby/ }.each do |ending, reason|
      target = start("ready; Thread.new { gets; #{ending} }; burn")
      run = while_attached(target.pid, "--duration", "1m", "--quiet") { target.io.puts }
      assert_equal [0, true], [run.status.exitstatus, reason.match?(run.err)], run.err
      assert_whole report("out.rbl")
      timing { assert_operator total(report("out.rbl"), "Object#burn"), :>, 0.5 }
    end
  end

  def test_an_exec_to_another_ruby_is_followed
    target = start("ready; gets; exec(#{TARGET.dump}, '-e', 'def second; sleep 0.4; end; second')")
    while_attached(target.pid) { target.io.puts }
    whole = report("out.rbl")
    assert_whole whole
    timing do
      assert_operator total(whole, "Kernel#gets"), :>, 0.5
      assert_operator total(whole, "Object#second"), :>, 0.2
    end
  end

  def test_several_pids_go_into_one_recording
    pids = Array.new(2) { start("ready; sleep").pid }
    [pids.join(","), "#{pids.join("\r\n")}\r\n", "#{pids.join(" ")},#{pids.first}"].each do |list|
      assert_equal pids.sort, pids_in(attach(list, duration: "100ms")).sort
    end
  end

  def test_subprocesses_are_followed_only_on_request
    target = start("def early; sleep; end; def late; sleep; end; fork { early }; ready; gets; fork { late }; sleep")
    assert_match(/Add --subprocesses/,
                 rblens!("record", "--pid", target.pid.to_s, "--duration=300ms", "-o", "a.rbl").err)
    assert_equal [target.pid], pids_in(report("a.rbl"))
    while_attached(target.pid, "--subprocesses", "--duration", "1500ms") { target.io.puts }
    whole = report("out.rbl")
    assert_equal 3, pids_in(whole).size
    timing { assert_operator total(whole, "Object#early"), :>, 1 }
    timing { assert_operator total(whole, "Object#late"), :>, 0.2 }
  end

  def test_pumas_workers_are_followed_as_they_are_reborn
    puma, port = start_puma
    workers = Set.new
    ask = -> { Integer(Net::HTTP.get("127.0.0.1", "/", port)).tap { |pid| workers << pid } }
    while_attached(puma.pid, "--subprocesses") do |pid|
      Process.kill(:KILL, ask.call)
      wait_until("three workers") { Array.new(4) { Thread.new(&ask) }.each(&:join) && workers.size == 3 }
      Process.kill(:INT, pid)
    end
    assert_whole report("out.rbl")
    assert_equal workers, pids_in(report("out.rbl", "--focus", "Object#serve")).to_set
  end

  def test_the_recording_streams_to_stdout_and_needs_no_disk
    target = start("ready; burn")
    tool = background(RBLENS, "record", "--engine", engine, "--pid", target.pid.to_s, "-o", "-",
                      err: scratch("err"), env: { "TMPDIR" => "/nonexistent" })
    first = Timeout.timeout(20) { tool.io.readpartial(1 << 16) }
    Process.kill(:INT, tool.pid)
    File.binwrite(scratch("a.rbl"), first + tool.io.binmode.read)
    assert_whole report("a.rbl")
    assert_match(/Object#burn/, File.read(scratch("err")))
    assert_equal %w[a.rbl app.rb err], Dir.children(scratch).sort
  end

  def test_an_export_is_made_by_its_extension
    rblens!("record", "--pid", start("ready; burn").pid.to_s, "--duration", "200ms", "-o", "a.collapsed")
    assert_match(/^<main>;Object#burn \d+$/, File.read(scratch("a.collapsed")))
    assert_equal %w[a.collapsed app.rb], Dir.children(scratch).sort
  end

  def test_an_output_that_cannot_be_written_ends_it_with_the_cause
    pid = start("ready; sleep").pid.to_s
    File.symlink("/dev/full", scratch("full.rbl"))
    { "missing/a.rbl" => %r{cannot write missing/a.rbl}, "full.rbl" => /No space.*ends here/ }.each do |path, text|
      run = rblens("record", "--pid", pid, "-o", path)
      assert_equal [1, true], [run.status.exitstatus, text.match?(run.err)], run.err
    end
  end

  def test_a_launched_command_keeps_its_status_its_output_and_its_environment
    path = program("burn 0.3; print ENV.keys.grep(/RBLENS_(OUT|SESSION|MODE)|RUBYOPT/); exit 7")
    script = "sleep 0.1; #{TARGET} #{path}; exit $?"
    run = rblens("record", "--engine", "attach", "-o", "a.rbl", "--", "sh", "-c", script, env: { "RUBYOPT" => nil })
    assert_equal [7, "[]"], [run.status.exitstatus, run.out]
    timing { assert_operator total(report("a.rbl"), "Object#burn"), :>, 0.2 }
  end

  def test_a_launched_command_outlives_the_duration_and_gets_our_signals
    tool = start("trap(:TERM) { exit 5 }; burn 0.6; ready; sleep",
                 ruby: [RBLENS, "record", "-q", "--engine=#{engine}", "--duration=200ms", "-o", "a.rbl", TARGET])
    Process.kill(:TERM, tool.pid)
    assert_equal 5, Process.wait2(tool.pid).last.exitstatus
    timing { assert_in_delta 0.2, report("a.rbl")["duration"], 0.05 }
  end

  def test_a_command_that_is_missing_or_starts_no_ruby_fails_and_leaves_the_old_output
    File.write(scratch("a.rbl"), "old")
    { %w[no-such-command] => [127, /cannot run/],
      %w[sleep 0.1] => [1, /started no Ruby/] }.each do |command, (code, text)|
      run = rblens("record", "--engine", engine, "-o", "a.rbl", "--", *command)
      assert_equal [code, true, "old"], [run.status.exitstatus, text.match?(run.err), File.read(scratch("a.rbl"))]
    end
  end

  def test_without_the_extension_auto_goes_outside
    FileUtils.mkdir([scratch("bare"), scratch("alone")])
    FileUtils.cp_r([RBLENS, File.join(ROOT, "lib")], scratch("bare"))
    FileUtils.cp(RBLENS, scratch("alone"))
    %w[bare alone].each do |place|
      run = run!(scratch(place, "rblens"), "record", "-o", "a.rbl", "--", TARGET, "--disable-gems", program("burn 0.3"))
      assert_match(place == "bare" ? /(attach|bpf) engine.*the rblens gem/m : /(attach|bpf) engine/, run.err)
      timing { assert_operator total(report("a.rbl"), "Object#burn"), :>, 0.2 }
    end
  end

  # On a busy machine a sample may be resolved while the first GC moves the symbol array, or while the VM is freed.
  def test_no_name_loses_its_class_in_a_short_run
    app = program(<<~RUBY)
      def task; 8.times { Array.new(300, &:to_s); sleep 0.001 }; GC.start end
      [Thread.new { task }, Thread.new { Fiber.new { task }.resume }].each(&:join); task
    RUBY
    runners = %w[a.rbl b.rbl c.rbl].map do |path|
      command = ["record", "-o", path, "--engine", engine, "--interval", "500us", "--", TARGET, "--disable-gems", app]
      Thread.new { Array.new(engine == "bpf" ? 3 : 40) { rblens!(*command) && stacks(path).keys } }
    end
    assert_equal %w[Object#task], runners.flat_map(&:value).flatten.uniq.grep(/\A\S*task/)
  end

  private

  def pids_in(whole)
    whole["threads"].select { |thread| thread["states"].values.sum.positive? }.map { |thread| thread["pid"] }.uniq
  end

  def start_puma
    File.write(scratch("config.ru"), "#{PRELUDE}\nclass ::Object; def serve; sleep 0.1; $$.to_s end end\n" \
                                     "run ->(_) { [200, {}, [serve]] }")
    puma = background("puma", "--workers", "2", "--threads", "1:1", "--bind", "tcp://127.0.0.1:0")
    lines = Timeout.timeout(30) do
      puma.io.each_line.with_object([]) do |line, all|
        break all if (all << line).grep(/booted/)[1]
      end
    end
    [puma, Integer(lines.join[/127\.0\.0\.1:(\d+)/, 1])]
  end
end
