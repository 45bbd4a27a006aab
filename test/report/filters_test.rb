# frozen_string_literal: true

require_relative "recordings"

class FiltersTest < RbLensTest
  include Recordings

  def filtered(*options)
    report(recording, *options)
  end

  def thread_names(*options)
    filtered(*options)["threads"].map { |thread| thread["name"] }
  end

  def test_thread_takes_exact_names_and_tids
    assert_equal %w[worker], thread_names("--thread", "worker")
    assert_equal %w[main reaper], thread_names("--thread", "702", "--thread=main")
    assert_empty thread_names("--thread", "work")
    assert_equal({ "render" => { "count" => 1, "seconds" => 0.5 } }, filtered("--thread", "worker")["spans"])
  end

  def test_state_repeats
    json = filtered("--state", "gc", "--state", "native")
    assert_equal 0.4, weight(json)
    assert_equal({ "gc" => 0.05, "native" => 0.25 }, states(json, "worker"))
    assert_equal json, filtered("--state", "gc,native")
  end

  def test_labels_need_every_key_and_any_of_its_values
    assert_equal 0.4, weight(filtered("--label", "job=Order"))
    assert_equal 0.5, weight(filtered("--label", "job=Order", "--label", "job=Mail"))
    assert_equal 0.1, weight(filtered("--label", "job=Order", "--label", "user=ann"))
    assert_equal({ "checkout" => { "count" => 1, "seconds" => 0.4 } }, filtered("--label", "job=Order")["spans"])
  end

  def test_focus_and_ignore_keep_or_drop_whole_samples
    assert_equal 0.5, named(filtered("--focus", "^Cart#")["functions"], "<main>")["total"]
    assert_equal 2.5, weight(filtered("--ignore", "^Cart#"))
    assert_equal 0.3, weight(filtered("--focus", "Cart", "--ignore", "garbage", "--ignore", 'Integer#\+'))
    assert_equal 0.45, weight(filtered("--focus", "gsub|deflate"))
  end

  def test_time_clips_samples_spans_and_lifetimes
    json = filtered("--from", "250ms", "--to", "0.6s")
    assert_equal 0.35, json["duration"]
    assert_equal({ "running" => 0.15, "gc" => 0.1, "waiting" => 0.1 }, states(json, "main"))
    assert_equal [0.25, 0.6], named(json["threads"], "reaper").values_at("start", "end")
    assert_equal({ "count" => 2, "seconds" => 0.25 }, json["spans"]["checkout"])
    assert_equal [["main", "worker", "Report#render", 0.1]], blame(json)
  end

  def test_time_counts_the_ticks_of_its_own_stretch
    assert_equal({ "expected" => 500, "recorded" => 500, "lost" => {} }, filtered("--to", "500ms")["samples"])
    late = filtered("--from", "750ms")
    assert_equal({ "expected" => 250, "recorded" => 245, "lost" => { "ring_full" => 5 } }, late["samples"])
    assert_equal 0.006, late["overhead"]
  end

  def test_clock_times_mean_the_same_as_offsets
    expected = filtered("--from", "250ms")
    assert_equal expected, filtered("--from", "2025-01-31T12:00:00.25Z")
    local = rblens!("report", "--json", recording, "--from", "07:00:00.25", env: { "TZ" => "EST5" })
    assert_equal expected, JSON.parse(local.out)
  end

  def test_in_cpu_mode_values_are_scaled_and_only_sample_filters_recompute_states
    path = recording("process|1|cpu\nthread|1|t\nsample|1|0|100|running|a|||80\nstate|1|idle|900\nend|1000")
    assert_equal 0.02, weight(report(path, "--from", "75ms"))
    assert_equal({ "running" => 0.025 }, states(report(path, "--from", "75ms"), "t"))
    assert_equal({ "running" => 0.1, "idle" => 0.9 }, states(report(path, "--thread", "t"), "t"))
  end

  def test_a_hidden_thread_is_still_blamed_for_holding_the_gvl
    assert_equal blame(filtered), blame(filtered("--thread", "main"))
    assert_equal blame(filtered), blame(filtered("--state", "waiting"))
    assert_equal blame(filtered), blame(filtered("--ignore", "gsub"))
    assert_empty blame(filtered("--thread", "worker"))
  end

  def test_a_focus_thread_with_nothing_left_gives_way
    assert named(filtered("--focus", "render")["threads"], "worker")["focus"]
  end

  def test_a_filter_does_not_make_a_busy_thread_idle_throughout
    text = rblens!("report", recording, "--state", "idle").out
    assert_includes text, "Hot methods in worker"
    assert_includes text, "1 thread idle throughout"
  end

  def test_a_filter_that_matches_nothing_says_so_and_the_output_is_valid
    { %w[--thread nobody] => "The threads are: main, worker, reaper.", %w[--label job=None] => "--label matches no",
      %w[--focus zzz] => "--focus matches no", %w[--from 5s] => "ends 1.000s later",
      %w[--thread reaper --state gc] => "no sample passes" }.each do |options, warning|
      run = rblens!("report", "--json", recording, *options)
      assert_equal 1, run.err.lines.size
      assert_includes run.err, warning
      assert_empty JSON.parse(run.out)["functions"]
      assert_includes JSON.parse(run.out)["warnings"].first, warning
      assert_includes rblens!("report", recording, *options).out, "No sample passes the filters."
    end
    assert_includes rblens!("report", recording, "--ignore", "zzz").err, "--ignore matches no"
  end

  def test_a_bad_value_is_a_usage_error_with_its_hint
    { %w[--state asleep] => "running, native", %w[--label job] => "KEY=VALUE", %w[--from 2] => "such as 2s",
      %w[--to 25:00] => "HH:MM", %w[--focus (] => "backslash", ["--ignore", "["] => "POSIX", ["--thread", ""] => "name",
      %w[--from 2s --to 1s] => "Swap them", %w[--limit 0] => "above 0",
      %w[--limit -3] => "above 0" }.each do |bad, hint|
      run = rblens("report", recording, *bad)
      assert_equal [2, ""], [run.status.exitstatus, run.out], bad.join(" ")
      assert_includes run.err, hint
    end
  end

  def test_export_takes_the_same_filters
    run = rblens!("export", recording, "--format", "collapsed", "--thread", "worker", "--from", "900ms")
    assert_equal "Report#render;Zlib.deflate 100000\n", run.out
  end
end
