# frozen_string_literal: true

require_relative "record_support"

# `rblens record`: its options, and what it leaves to the command.
class RecordTest < RbLensTest
  include RecordSupport

  def test_it_exits_as_the_command_did
    { "" => 0, "exit 7" => 7, "raise" => 1, "exit!(9)" => 9,
      "Process.kill(:TERM, $$); sleep" => 143 }.each do |last, code|
      assert_equal code, record_ruby("alpha; #{last}").status.exitstatus, last
      assert_equal [%w[alpha], []], report("a.rbl").then { |hash| [parts(hash), hash["warnings"]] }, last
    end
    assert_empty Dir.children(scratch("tmp"))
  end

  def test_signals_are_relayed_once
    %w[TERM INT HUP USR1].each do |name|
      source = "n = 0; trap(:#{name}) { n += 1 }; alpha; ready; sleep 0.01 while n == 0; sleep 0.1; exit 4 + n"
      run = while_recording(source) { |pid, _| Process.kill(name, pid) }
      assert_equal [5, %w[alpha]], [run.status.exitstatus, parts(report("a.rbl"))], name
    end
  end

  def test_stdin_and_stdout_are_the_commands_and_the_summary_is_on_stderr
    run = record_ruby("alpha; print $stdin.read.upcase", stdin_data: "shout")
    assert_equal "SHOUT", run.out
    assert_match(/Work\.burn.*rblens report a\.rbl\n\z/m, run.err)
    refute_match(/subprocesses/, run.err)
  end

  def test_quiet_says_nothing_even_with_warnings_on
    run = record_ruby("alpha; Process.wait(fork {})", "--quiet", env: { "RUBYOPT" => "-w" })
    assert_recorded %w[alpha], run
    assert_equal ["", ""], [run.out, run.err]
  end

  def test_options_reach_the_profile_and_stray_variables_do_not
    record_ruby("alpha", "--mode", "cpu", "--interval=2ms", "--scheduler", "thread", "--engine", "inproc")
    assert_equal ["cpu", 0.002, "thread"], report("a.rbl").values_at("mode", "interval", "scheduler")
    record_ruby("alpha", env: { "RBLENS_MODE" => "cpu", "RBLENS_INTERVAL" => "soon" })
    assert_equal ["wall", 0.001, "#{RUBY} #{scratch("app.rb")}"],
                 report("a.rbl").values_at("mode", "interval", "command")
  end

  def test_the_command_outlives_the_duration
    run = record_ruby("alpha; sleep 0.9; beta; print 'done'", "--duration", "300ms")
    assert_recorded %w[alpha], run
    assert_equal "done", run.out
  end

  def test_wrong_usage_fails_before_the_command_starts
    { %w[-o a.txt] => /a\.txt.*\.rbl.*\.svg/, %w[--mode fast] => /wall or cpu/, %w[--interval 5] => /with a unit/,
      %w[--interval 1us] => /50us/, %w[--duration 0s] => /--duration/, %w[--scheduler x] => /signal or thread/,
      %w[--engine x] => /inproc/, %w[--fast] => /unknown option --fast/,
      %w[--pid 1] => /not both/, %w[--pid 1,x] => /process id/, %w[--nonblocking --scheduler thread] => /Leave one/,
      %w[--quiet=1] => /no value/ }.each do |flags, text|
      run = record(*flags, "--", "echo", "ran")
      assert_equal [2, ""], [run.status.exitstatus, run.out], flags.join(" ")
      assert_match text, run.err
    end
    assert_match(/needs a command/, record("--engine", "inproc").err)
  end

  def test_a_command_that_starts_no_ruby_is_a_failure
    { "exit 0" => 1, "exit 5" => 5 }.each do |script, code|
      run = record("--", "sh", "-c", script)
      assert_equal code, run.status.exitstatus
      assert_match(/nothing was recorded: sh started no Ruby/, run.err)
    end
    assert_equal %w[tmp], Dir.children(scratch)
  end

  def test_a_ruby_without_the_extension_is_told_to_install_it
    FileUtils.mkdir(scratch("bare"))
    FileUtils.cp_r([RBLENS, File.join(ROOT, "lib")], scratch("bare"))
    run = run_command(scratch("bare/rblens"), "record", "--engine=inproc", RUBY, "--disable-gems", "-e", "print 'ran'")
    assert_equal [1, ""], [run.status.exitstatus, run.out]
    assert_match(/no rblens extension for Ruby #{RUBY_VERSION}.*Install the rblens gem/, run.err)
  end

  def test_paths_may_have_spaces
    FileUtils.mkdir([scratch("my tools"), scratch("my tmp")])
    FileUtils.cp_r([RBLENS, LIB], scratch("my tools"))
    command = [scratch("my tools/rblens"), "record", "-o", "my run.rbl", "--", RUBY, program("alpha", "my app.rb")]
    run = run_command(*command, env: { "TMPDIR" => scratch("my tmp") })
    assert_recorded %w[alpha], run, "my run.rbl"
    assert_includes run.err, "rblens report 'my run.rbl'"
  end
end
