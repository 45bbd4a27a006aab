# frozen_string_literal: true

require "zlib"
require_relative "recordings"

# What each filter does to requests, jobs and spans.
class RequestFiltersTest < RbLensTest
  include Recordings

  SERVER = <<~SCRIPT
    process|700
    thread|1|one
    thread|2|two
    request|1|0|100|http|Quick|200
    sample|1|0|100|running|serve@a.rb:1:2;quick_work@a.rb:5:6
    span|1|10|90|view: quick||serve@a.rb:1:2;quick_work@a.rb:5:6
    raise|1|20|20|1|QuickError|serve@a.rb:1:2;quick_work@a.rb:5:6
    request|1|100|500|http|Slow|200
    work|2|200|100
    sample|1|100|100|waiting|serve@a.rb:1:2;slow_work@a.rb:8:9
    sample|1|200|400|idle|serve@a.rb:1:2;slow_work@a.rb:8:9
    span|1|200|300|sql: slow||serve@a.rb:1:2;slow_work@a.rb:8:9
    request|1|550|20|job|Inline
    request|1|600|0|http|Unsampled|204
    sample|2|0|200|running|mail@b.rb:1:2
    request|2|0|200|job|Mailer
    sample|2|200|100|running|stream@b.rb:5:6
    request|2|300|700|job|Stuck|||open
    sample|2|300|700|idle|hang@b.rb:8:9
    span|2|300|10|unplaced
    end|1000
  SCRIPT

  def filtered(*options)
    report(recording(SERVER), *options)
  end

  def left(*options)
    json = filtered(*options)
    [*json.fetch("requests", {}).values, *json["spans"].keys.sort]
  end

  def test_thread_keeps_the_requests_that_it_worked_for
    assert_equal [3, 3, "sql: slow", "unplaced", "view: quick"], left
    assert_equal [1, 2, "unplaced"], left("--thread", "two")
  end

  def test_label_finds_the_final_name
    assert_equal [1, 1, "sql: slow"], left("--label", "route=Slow")
    assert_equal [1, 0], left("--label", "route=Unsampled")
  end

  def test_state_keeps_the_spans_that_were_in_it
    assert_equal [1, 2, "sql: slow", "unplaced"], left("--state", "idle")
    assert_equal [1, 0], left("--state", "waiting")
  end

  def test_focus_and_ignore_go_by_call_site
    assert_equal [1, 0, "view: quick"], left("--focus", "quick_work")
    assert_equal [2, 3, "sql: slow", "unplaced"], left("--ignore", "quick_work")
  end

  def test_a_time_may_count_from_the_end
    assert_equal filtered("--from", "700ms", "--to", "900ms"), filtered("--from", "-300ms", "--to", "-0.1s")
    assert_equal [0, 1], left("--from", "-300ms")
    assert_equal weight(filtered), weight(filtered("--from", "-10m"))
  end

  def test_a_time_before_the_end_finds_its_segments_in_a_store
    Dir.mkdir(scratch("store"))
    5.times do |minute|
      path = recording("fact|series|1\nprocess|7|wall|#{minute * 60_000}\nthread|1\nsample|1|0|60000|idle|a\nend|60000",
                       name: "store/rblens-20250131T120#{minute}00.000Z-7.rbl")
      written = Time.utc(2025, 1, 31, minute == 4 ? 18 : 12, minute + 1)
      File.utime(written, written, path)
    end
    assert_equal 150, weight(report("store", "--from", "-150s"))
    assert_equal 120, weight(report("store", "--from", "-3m", "--to", "-1m"))
  end

  def test_slowest_keeps_whole_requests_and_what_ran_inside_them
    assert_equal [1, 1, "sql: slow"], left("--slowest", "1")
    assert_equal 0.6, weight(filtered("--slowest", "1"))
    assert_equal [1, 2, "sql: slow"], left("--slowest", "40%")
    assert_equal left("--slowest", "1"), left("--slowest", "0.1%")
    assert_equal left("--slowest", "100%"), left("--slowest", "99")
    assert_equal blame(filtered), blame(filtered("--slowest", "1"))
  end

  def test_slowest_comes_after_the_other_filters
    assert_equal [1, 0, "view: quick"], left("--slowest", "1", "--label", "route=Quick")
    assert_equal [0, 1], left("--slowest", "1", "--to", "400ms")
  end

  def test_slowest_says_why_it_has_nothing_to_choose_from
    server = recording(SERVER, name: "server.rbl")
    { [recording] => "this profile has none", [server, "--from", "700ms"] => "widen --from",
      [server, "--label", "job=None"] => "Leave one out" }.each do |arguments, hint|
      run = rblens("report", *arguments, "--slowest", "5%")
      assert_equal [2, ""], [run.status.exitstatus, run.out]
      assert_includes run.err, hint
    end
    ["0", "0%", "-1", "-5%", "101%", "1.5", "%", "5%%", "", "five"].each do |bad|
      assert_includes rblens("report", server, "--slowest", bad).err, "such as 5% or 10"
    end
  end

  def test_an_export_has_nothing_that_was_filtered_out
    [%w[--slowest 1], %w[--ignore quick_work], %w[--label route=Slow], %w[--from 100ms]].each do |options|
      %w[html firefox speedscope pprof otlp cpuprofile markdown].each do |format|
        bytes = rblens!("export", recording(SERVER), "--format", format, *options).out.b
        refute_match(/quick_work|view: quick|QuickError/, unpacked(bytes), "#{format} #{options}")
      end
    end
  end

  def unpacked(bytes)
    return Zlib.gunzip(bytes).b if bytes.start_with?("\x1F\x8B".b)

    bytes.gsub(%r{H4sI[A-Za-z0-9+/]{20,}=*}) { |packed| Zlib.gunzip(packed.unpack1("m")).b }
  end
end
