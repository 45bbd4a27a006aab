# frozen_string_literal: true

require_relative "recordings"

class JsonReportTest < RbLensTest
  include Recordings

  def test_the_heading_says_what_was_recorded
    expected = {
      "schema" => 1, "engine" => "inproc", "mode" => "wall", "unit" => "seconds", "ruby" => "3.4.8", "duration" => 1,
      "interval" => 0.001, "overhead" => 0.004, "scheduler" => "signal", "walker" => "layout", "host" => nil,
      "command" => "ruby shop.rb", "started_at" => "2025-01-31T12:00:00.000Z", "metadata" => { "release" => "v7" },
      "samples" => { "expected" => 1000, "recorded" => 990, "lost" => { "ring_full" => 10 } }, "warnings" => []
    }
    assert_equal expected, report(recording).slice(*expected.keys)
  end

  def test_threads_have_their_states_fibers_and_lifetimes
    threads = report(recording)["threads"]
    expected = {
      "pid" => 700, "tid" => 700, "name" => "main", "place" => nil, "ractor" => 1, "fibers" => 2,
      "start" => 0, "end" => 1,
      "focus" => true, "states" => { "running" => 0.4, "native" => 0, "waiting" => 0.3, "idle" => 0.2, "gc" => 0.1 }
    }
    assert_equal expected, threads.first
    assert_equal([["worker", false], ["reaper", false]], threads.drop(1).map { |t| t.values_at("name", "focus") })
  end

  def test_without_a_focus_thread_the_busiest_leads
    json = report(recording("process|1\nthread|1\nthread|2\nsample|1|0|9|idle|a\nsample|2|0|1|running|a\nend|9"))
    assert_equal([["thread-1", false], ["thread-2", true]], json["threads"].map { |t| t.values_at("name", "focus") })
  end

  def test_a_recursive_function_and_its_lines_count_once_for_a_sample
    expected = { "name" => "Cart#total", "file" => "cart.rb", "line" => 10, "kind" => "ruby", "self" => 0.3,
                 "total" => 0.5, "lines" => { "12" => 0.4, "13" => 0.1 } }
    assert_equal expected, named(report(recording)["functions"], "Cart#total")
  end

  def test_functions_fall_by_self_and_sum_to_all_the_time
    json = report(recording)
    selves = json["functions"].map { |function| function["self"] }
    assert_equal selves.sort.reverse, selves
    assert_equal 3, weight(json)
    assert_equal [nil, nil, "cfunc", {}],
                 named(json["functions"], "IO.select").values_at("file", "line", "kind", "lines")
    assert_equal ["gc", 0.05, 0.15], named(json["functions"], "(garbage collection)").values_at("kind", "self", "total")
  end

  def test_cpu_mode_weighs_cpu_time_and_keeps_the_recorded_states
    json = report(recording("process|1|cpu\nthread|1|t\nsample|1|0|10|running|a|||7\nstate|1|idle|90\nend|100"))
    assert_equal 0.007, weight(json)
    assert_equal({ "running" => 0.01, "idle" => 0.09 }, states(json, "t"))
  end

  def test_the_gvl_is_blamed_on_the_holders_innermost_ruby_method
    assert_equal [["main", "worker", "Report#render", 0.2], ["main", "worker", "block in Report#render", 0.05]],
                 blame(report(recording))
  end

  def test_blame_stays_within_a_process_and_a_ractor_and_follows_an_exec
    json = report(recording(<<~SCRIPT))
      process|1
      thread|1||main
      end|0
      process|1
      thread|1||main
      thread|2|apart||2
      thread|3|near
      sample|1|0|100|waiting|a
      sample|2|0|100|running|b@b.rb:1:1
      sample|3|20|30|running|c@c.rb:1:1;Integer#times@<internal%3Anumeric>:1:2;(truncated)
      sample|3|90|30|running|(lost)
      end|120
      process|2
      thread|1|child
      sample|1|0|100|running|d@d.rb:1:1
      end|100
    SCRIPT
    assert_equal [["main", "near", "c", 0.03], ["main", "near", "(lost)", 0.01]], blame(json)
  end

  def test_spans_and_labels_are_summed
    json = report(recording)
    assert_equal({ "checkout" => { "count" => 2, "seconds" => 0.5 }, "render" => { "count" => 1, "seconds" => 0.5 } },
                 json["spans"])
    assert_equal({ "job" => { "Order" => 0.4, "Mail" => 0.1 }, "user" => { "ann" => 0.1 } }, json["labels"])
  end

  def test_any_bytes_can_be_a_name
    json = report(recording(<<~SCRIPT))
      meta|#{HOSTILE}|#{HOSTILE}
      process|1
      thread|1|#{HOSTILE}
      sample|1|0|5|running|#{HOSTILE}@#{HOSTILE}:1:2|#{HOSTILE}=#{HOSTILE}
      span|1|0|5|#{HOSTILE}
      end|5
    SCRIPT
    names = [*json["metadata"].first, json["threads"][0]["name"], *json["functions"][0].values_at("name", "file"),
             *json["spans"].keys, *json["labels"].keys]
    assert_equal [HOSTILE_JSON] * 7, names
  end

  def test_a_very_deep_stack_is_summed
    frames = (["down@a.rb:1:2"] * 100_000).join(";")
    json = report(recording("process|1\nthread|1\nsample|1|0|5|running|#{frames}\nend|5"))
    weights = json["functions"].map { |f| f.values_at("self", "total", "lines") }
    assert_equal [[0.005, 0.005, { "2" => 0.005 }]], weights
  end
end
