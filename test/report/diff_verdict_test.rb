# frozen_string_literal: true

require_relative "diff_sides"

# The verdict of `diff`, and when --fail-above trips.
class DiffVerdictTest < RbLensTest
  include DiffSides

  FLAT = { "parse" => 400, "check" => 300, "draw" => 200, "save" => 100 }.freeze

  def scaled(factor, stacks = FLAT)
    stacks.transform_values { |time| (time * factor).round }
  end

  # A directory with a run for each of `programs`, a minute apart.
  def runs(name, programs, start: 0)
    FileUtils.mkdir_p(scratch(name))
    programs.each_with_index { |stacks, run| side("#{name}/#{run}.rbl", stacks, start: start + (run * 60_000)) }
    scratch(name)
  end

  def test_a_rise_trips_past_the_limit_and_a_speed_up_never
    files = sides(FLAT, FLAT.merge("save" => 200))
    assert_equal [["slower", true], ["slower", false]], [gate(*files), gate(*files, "11%")]
    assert_equal ["faster", false], gate(*files.reverse, "0%")
    assert_match(/1s to 1.1s, 10.0% more. That is past --fail-above/, rblens("diff", *files, "--fail-above", "5%").err)
  end

  def test_a_speed_up_does_not_trip_for_the_method_that_it_adds
    assert_equal ["faster", false], gate(*sides(FLAT, FLAT.merge("parse" => 10, "index" => 200)))
    refute gate(*sides(FLAT, scaled(0.7).merge("index" => 200))).last
  end

  def test_cost_that_only_moves_is_the_same
    assert_equal ["same", false], gate(*sides(FLAT, FLAT.transform_keys { _1.sub("parse", "read") }))
    assert_equal ["same", false], gate(*sides(FLAT, scaled(1.03)))
    renamed = { "a" => 100, "b" => 101 }.map { |name, time| (1..60).to_h { |index| ["#{name}#{index}", time] } }
    assert_equal ["same", false], gate(*sides(*renamed))
  end

  def test_a_machine_that_is_slower_throughout_is_unsure_with_the_cure
    files = sides(FLAT, scaled(1.4))
    assert_equal [["unsure", false], []], [gate(*files), changes(*files)]
    assert_match(/warning: Unsure.*five times, in turn/, rblens!("diff", *files, "--fail-above", "5%").err)
  end

  def test_a_regression_shows_on_a_slower_machine_and_no_machine_is_three_times_slower
    files = sides(FLAT, scaled(1.4).merge("save" => 280))
    assert_equal [["slower", true], ["slower", false]], [gate(*files), gate(*files, "15%")]
    assert_equal ["save"], changes(*files).map(&:first)
    assert_equal ["slower", true], gate(*sides(FLAT, scaled(3)))
  end

  def test_one_hot_method_that_gets_slower_trips
    assert_equal ["slower", true], gate(*sides({ "hot" => 1000 }, { "hot" => 1200 }))
    assert_equal ["slower", true], gate(*sides({ "boot" => 40, "run;hot" => 900 }, { "boot" => 45, "run;hot" => 1300 }))
  end

  def test_few_samples_are_unsure
    files = sides({ "a" => 10, "b" => 10 }, { "a" => 12, "b" => 11 })
    assert_equal ["unsure", false], gate(*files)
    assert_includes compared(*files)["text"], "too few samples"
  end

  def test_runs_recorded_in_turn_prove_a_rise_throughout
    before = runs("before", [1, 1.01, 0.99].map { scaled(_1) })
    after = [1.1, 1.11, 1.09, 1.1].map { scaled(_1) }
    assert_equal ["slower", true], gate(before, runs("between", after, start: 30_000))
    assert_equal ["unsure", false], gate(before, runs("later", after, start: 900_000))
    assert_equal([[1, 3], [1.1, 4]],
                 compared(before, scratch("later")).values_at("before", "after").map { _1.values_at("cost", "runs") })
  end

  def test_a_change_within_the_spread_of_the_runs_is_unsure
    before, after = { "before" => [100, 400, 100], "after" => [100, 900, 400] }.map do |name, times|
      runs(name, times.map { |time| FLAT.merge("save" => time) })
    end
    assert_equal ["unsure", false], gate(before, after)
    assert_includes compared(before, after)["text"], "The runs of one side differ too much"
  end

  def test_idle_threads_and_joins_are_not_cost
    files = [500, 800].map do |time|
      main = [sample(1, 0, 200, "running", "a"), sample(1, 200, time - 200, "idle", "b;IO#read")]
      other = [sample(2, 0, 10, "running", "reap"), sample(2, 10, time - 10, "idle", "reap;Kernel#sleep")]
      wall("#{time}.rbl", main + other, time)
    end
    assert_equal [["b", nil, 0.3, 0.6]], changes(*files)
    joined = wall("joined.rbl", [sample(1, 0, 500, "idle", "run;Thread#join"), sample(2, 0, 500, "running", "a")], 500)
    assert_equal 0.5, compared(joined, joined)["after"]["cost"]
    assert_includes changes(joined, files[0], "--thread", "main"), ["run", nil, 0.5, 0]
  end

  # Each of `stretches` is a stack, its wall time and its CPU time. One without CPU time is idle.
  def timed(name, *stretches)
    now = 0
    lines = stretches.map do |stack, time, cpu|
      "#{sample(1, (now += time) - time, time, cpu ? "running" : "idle", stack)}|||#{cpu}"
    end
    wall(name, lines, now)
  end

  def test_waiting_for_a_cpu_is_not_cost
    alone = timed("alone.rbl", ["hot", 600, 600], ["save;JSON.dump", 300, 300])
    beside = timed("beside.rbl", ["hot", 1800, 600], ["save;JSON.dump", 900, 300])
    assert_equal ["same", false], gate(alone, beside)
    assert_includes compared(alone, beside)["text"], "Waiting for a CPU is left out: 0s before, and 1.8s after."
    assert_equal ["slower", true], gate(beside, timed("slow.rbl", ["hot", 1000, 1000], ["save;JSON.dump", 300, 300]))
  end

  def test_a_c_method_that_blocks_with_the_gvl_is_cost
    files = [100, 700].map { |time| timed("#{time}.rbl", ["hot", 600, 600], ["save;Statement#step", time, 5]) }
    assert_equal [["slower", true], [["save", nil, 0.1, 0.7]]], [gate(*files), changes(*files)]
  end

  def test_a_cold_disk_does_not_trip_and_a_slow_socket_does
    warm, cold, remote = [["IO.read", 10], ["IO.read", 500],
                          ["IO#wait_readable", 500]].map.with_index do |(call, time), index|
      timed("#{index}.rbl", ["load;#{call}", time], ["hot", 600, 600])
    end
    assert_equal [["unsure", false], ["slower", true]], [gate(warm, cold), gate(warm, remote)]
  end

  def test_waits_in_parallel_cost_the_time_that_they_take_together
    workers = [2, 3, 4].flat_map { ["thread|#{_1}", sample(_1, 0, 300, "idle", "fetch;IO#read")] }
    parallel = wall("parallel.rbl", [sample(1, 0, 301, "idle", "run;Thread#join"), *workers], 301)
    in_turn = timed("in_turn.rbl", ["run;fetch;IO#read", 900])
    assert_equal [["slower", true], ["faster", false]], [gate(parallel, in_turn), gate(in_turn, parallel)]
    assert_equal 0.301, compared(parallel, in_turn)["before"]["cost"]
  end

  def test_a_program_that_only_waits_is_compared_by_its_waits
    files = [500, 800].map { |time| wall("#{time}.rbl", [sample(1, 0, time, "idle", "fetch;Kernel#sleep")], time) }
    assert_equal ["slower", true], gate(*files)
  end
end
