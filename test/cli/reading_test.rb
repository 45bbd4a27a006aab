# frozen_string_literal: true

require "pty"
require_relative "../report/recordings"

# What `report` and `export` share: their inputs, outputs and exit statuses.
class ReadingCommandsTest < RbLensTest
  include Recordings

  LATER = "process|700||5000\nthread|1||main\nsample|1|0|500|running|#{TOTAL}:12\nend|500|0|500|500"

  # What the command writes to a terminal, and its exit status.
  def on_terminal(*arguments, env: {})
    shown = String.new
    reader, writer, pid = PTY.spawn({ "NO_COLOR" => nil, "TERM" => "xterm" }.merge(env), RBLENS, *arguments)
    begin
      loop { shown << reader.readpartial(4096) }
    rescue EOFError, Errno::EIO
      [shown, Process.wait2(pid).last.exitstatus]
    ensure
      [reader, writer].each(&:close)
    end
  end

  def test_slow_reading_shows_its_progress_on_a_terminal_and_erases_it
    bytes = File.binread(recording)
    File.mkfifo(slow = scratch("slow"))
    writer = Thread.new { File.open(slow, "wb") { |pipe| pipe.write(bytes) if sleep 1.1 } }
    shown, status = on_terminal("export", "-f", "collapsed", slow)
    writer.join
    assert_equal 0, status
    assert_match(/\A\r\e\[Krblens: read \d+ B, \d+ samples\r\e\[K\S/, shown)
  end

  def test_a_dash_is_stdin
    piped = rblens!("report", "--json", "-", stdin_data: File.binread(recording))
    assert_equal report(recording), JSON.parse(piped.out)
  end

  def test_files_and_directories_are_merged
    json = report(recording(LATER, name: "later.rbl"), recording)
    assert_equal [1.5, 1500, 4], [json["duration"], json["samples"]["expected"], json["threads"].size]
    assert_equal 1, named(json["functions"], "Cart#total")["total"]
    File.write(scratch("notes.txt"), "not a recording")
    assert_equal json, report(scratch)
  end

  def test_a_file_given_twice_counts_once
    json = report(recording, scratch)
    assert_equal 3, weight(json)
    assert_match(/given twice/, json["warnings"].first)
  end

  def test_an_unreadable_file_in_a_directory_is_skipped_unless_it_is_alone
    assert_fails 1, /holds no \.rbl file/, "report", scratch
    File.write(scratch("new.rbl"), "")
    assert_fails 1, /new\.rbl is empty/, "report", scratch
    recording
    assert_match(/warning: skipped: .*new\.rbl is empty/, rblens!("report", scratch).err)
  end

  def test_different_modes_do_not_merge
    cpu = recording("process|1|cpu\nend|1", name: "cpu.rbl")
    assert_fails 1, /cannot merge .*cpu\.rbl.*separately/, "report", recording, cpu
    assert_fails 1, /cannot merge/, "report", scratch
  end

  def test_a_cut_file_opens_with_a_warning
    File.truncate(path = recording, File.size(path) - 5)
    run = rblens!("report", "--json", path)
    assert_match(/\Arblens: warning: .*cut short/, run.err)
    assert_equal 0.5, JSON.parse(run.out)["duration"]
  end

  def test_what_cannot_be_read_is_a_failure
    File.write(scratch("app.rb"), "puts 'this is a program'\n")
    assert_fails 1, /app\.rb is not an rblens recording/, "report", "app.rb"
    assert_fails 1, /cannot read gone\.rbl: .*Check the path/, "export", "gone.rbl", "--format", "pprof"
  end

  def test_wrong_usage_is_status_two
    assert_fails 2, /no recording is named/, "report"
    assert_fails 2, /unknown option --jsno/, "report", recording, "--jsno"
    assert_fails 2, /no format is chosen/, "export", recording
    assert_fails 2, /collapsed/, "export", recording, "--format", "gif"
    assert_fails 2, /\.collapsed/, "export", recording, "-o", "out.gif"
  end

  def test_the_extension_chooses_the_format_unless_one_is_named
    expected = rblens!("export", recording, "--format", "collapsed").out
    assert_includes expected, "<main>;Cart#total 300000\n"
    assert_empty rblens!("export", recording, "-o", "out.collapsed").out
    rblens!("export", recording, "--format", "collapsed", "-o", "out.svg")
    assert_equal([expected] * 2, %w[out.collapsed out.svg].map { |name| File.read(scratch(name)) })
  end

  def test_help_lists_every_format
    formats = rblens("export", "--format", "?").err.scan(/\b[a-z]+(?=,)/)
    assert_includes formats, "pprof"
    formats.each { |format| assert_includes rblens!("export", "--help").out, format }
  end

  def test_an_input_is_never_overwritten
    before = File.binread(recording)
    File.symlink("shop.rbl", scratch("link"))
    [%w[shop.rbl shop.rbl], %w[shop.rbl link], %w[. ./shop.rbl]].each do |input, output|
      assert_fails 2, /would overwrite the input/, "export", input, "--format", "collapsed", "-o", output
    end
    assert_equal before, File.binread(scratch("shop.rbl"))
  end

  def test_an_output_that_cannot_be_written_is_a_failure
    assert_fails 1, %r{cannot write gone/out\.svg}, "export", recording, "-o", "gone/out.svg"
  end

  def test_gzip_is_kept_from_a_terminal
    shown, status = on_terminal("export", recording, "--format", "pprof")
    assert_equal 2, status
    assert_includes shown, "-o profile.pb.gz"
    assert_equal 0, on_terminal("export", recording, "--format", "collapsed").last
  end

  def test_colour_is_only_for_a_terminal_that_wants_it
    assert_includes on_terminal("report", recording).first, "\e[1m"
    refute_includes on_terminal("report", recording, env: { "NO_COLOR" => "1" }).first, "\e"
    refute_includes rblens!("report", recording).out, "\e"
  end
end
