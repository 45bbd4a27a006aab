# frozen_string_literal: true

require "pty"
require_relative "record_support"

# Where `rblens record` writes, and what is there after a crash or on a full disk.
class RecordOutputTest < RbLensTest
  include RecordSupport

  def test_the_default_name_has_the_pid_and_the_time
    run = record(RUBY, program("Dir.chdir('/'); alpha; print $$"))
    assert_recorded %w[alpha], run, Dir.children(scratch).grep(/\Arblens-#{run.out}-\d{8}-\d{6}\.rbl\z/).fetch(0)
  end

  def test_the_extension_names_the_format
    files = OUTPUTS.keys.map { |extension| "out#{extension}" }
    files.each do |file|
      assert_includes record("-o", file, "--", RUBY, "--disable-gems", program("alpha")).err, file
      assert_output_file(file)
    end
    assert_equal files.sort, (Dir.children(scratch) - %w[app.rb tmp]).sort
  end

  def test_a_recording_on_stdout_is_not_mixed_with_the_commands_output
    run = record("-q", "-o", "-", "--", RUBY, program("alpha; print 'said'"))
    hash = JSON.parse(rblens!("report", "--json", "-", stdin_data: run.out).out)
    assert_equal ["said", %w[alpha], []], [run.err, parts(hash), hash["warnings"]]
  end

  def test_a_recording_is_not_written_to_a_terminal
    PTY.open do |_, terminal|
      system(RBLENS, "record", "-o", "-", "--", "true", out: terminal, err: scratch("err"))
    end
    assert_equal 2, Process.last_status.exitstatus
    assert_match(/terminal/, File.read(scratch("err")))
  end

  def test_an_unwritable_output_fails_before_the_program_starts
    Dir.mkdir(scratch("directory.rbl"))
    File.mkfifo(scratch("fifo.rbl"))
    %w[no/a.rbl no/a.svg directory.rbl fifo.rbl].each do |path|
      run = record("-o", path, "--", "echo", "ran")
      assert_equal [1, ""], [run.status.exitstatus, run.out]
      assert_includes run.err, "cannot write #{path}"
    end
  end

  def test_a_mistyped_command_leaves_the_old_output
    { %w[rubby] => 127, %w[./tmp] => 126,
      [RUBY, "typo.rb"] => 1 }.to_a.product(%w[a.rbl a.svg]) do |(command, code), out|
      File.write(scratch(out), "old")
      assert_equal [code, "old"], [record("-o", out, "--", *command).status.exitstatus, File.read(scratch(out))]
    end
  end

  # Checks the promise of one second against the moment of the kill, with half a second for a busy machine.
  def assert_survives(source)
    lived = nil
    run = while_recording("alpha; ready; #{source}") do |*pids|
      began = Time.now
      sleep 2.3
      lived = Time.now - began
      Process.kill("KILL", *yield(*pids))
    end
    hash = report("a.rbl")
    assert_match(/cut short/, hash["warnings"].join)
    timing { assert_operator hash["functions"].sum { |function| function["self"] }, :>, lived - 1.5 }
    [run, hash]
  end

  def test_a_killed_ruby_loses_only_its_last_second
    run, hash = assert_survives("loop { beta }") { |_, ruby| [ruby] }
    assert_equal [137, %w[alpha beta]], [run.status.exitstatus, parts(hash)]
    assert_match(/cut short.*Work\.burn/m, run.err)
  end

  def test_so_does_a_sleeping_one_that_is_killed_with_rblens
    run, hash = assert_survives("sleep") { |*both| both }
    assert_equal [9, "Kernel#sleep"], [run.status.termsig, names(hash).first]
  end

  def test_a_full_disk_does_not_disturb_the_program
    skip "there is no /dev/full" unless File.exist?("/dev/full")
    File.symlink("/dev/full", scratch("a.rbl"))
    run = record_ruby("alpha; print 'done'; exit 3")
    assert_equal ["done", 3], [run.out, run.status.exitstatus]
    assert_match(/\Arblens: cannot write .*a\.rbl: No space left[^\n]*\n\z/i, run.err)
  end

  def test_nor_does_a_limit_on_file_size
    [[0, "a.rbl"], [2500, "a.svg"]].each do |limit, out|
      run = record("-o", out, "--", RUBY, program("alpha; print 'done'"), rlimit_fsize: limit)
      assert_equal ["done", 0], [run.out, run.status.exitstatus]
      assert_match(/File too large/i, run.err)
    end
  end

  def test_a_later_flush_writes_what_the_disk_refused
    run = record_ruby(<<~RUBY)
      soft, hard = Process.getrlimit(:FSIZE)
      Process.setrlimit(:FSIZE, size = File.size("a.rbl"), hard)
      alpha
      sleep 1.3
      print File.size("a.rbl") - size
      Process.setrlimit(:FSIZE, soft, hard)
      beta
    RUBY
    assert_recorded %w[alpha beta], run
    assert_equal ["0", []], [run.out, report("a.rbl")["warnings"]]
  end
end
