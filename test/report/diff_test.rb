# frozen_string_literal: true

require_relative "recordings"

class DiffTest < RbLensTest
  include Recordings

  # A recording of a thread that spends these milliseconds under `main`, in each stack.
  def side(name, stacks, file: "a.rb", mode: "wall")
    now = 0
    samples = stacks.map do |stack, time|
      frames = "main;#{stack}".split(";").map { |frame| "#{frame}@#{file}:#{file.size}:9" }
      "sample|1|#{(now += time) - time}|#{time}|running|#{frames.join(";")}|||#{time}\n"
    end
    recording("process|1|#{mode}\nthread|1||main\n#{samples.join}end|#{now}|0|#{now}|#{now}", name: name)
  end

  def pair(scale = 100)
    [side("before.rbl", { "parse" => 50 * scale, "draw;ink;ink" => 30 * scale, "old" => 20 * scale }),
     side("after.rbl", { "parse" => 51 * scale, "draw;ink;ink" => 40 * scale, "new" => 9 * scale }, file: "moved/a.rb")]
  end

  def changes(*files)
    JSON.parse(rblens!("diff", "--json", *files).out)["functions"].to_h do |row|
      [row["name"], row.values_at("before", "after", "significant")]
    end
  end

  def test_shares_are_compared_by_name_and_recursion_counts_once
    assert_equal({ "main" => [1, 1, false], "parse" => [0.5, 0.51, false], "draw" => [0.3, 0.4, true],
                   "ink" => [0.3, 0.4, true], "old" => [0.2, 0, true], "new" => [0, 0.09, true] }, changes(*pair))
  end

  def test_the_same_change_in_few_samples_is_noise
    assert_equal [0.3, 0.4, false], changes(*pair(1))["ink"]
    run = rblens!("diff", *pair(1), "--fail-above", "9.5%")
    assert_match(/with so few samples, a rise of up to \d+\.\d points passes as noise/, run.err)
  end

  def test_the_text_leads_with_the_methods_that_changed_themselves
    greater, smaller = rblens!("diff", *pair).out.split(/^Take.*\n.*\n/).drop(1)
    assert_match(/\A +30\.0% +40\.0% +\+10\.0 +30\.0% +40\.0% +\+10\.0 +ink\n.* new\n.*~.* draw\n/, greater)
    assert_match(/\A.*-20\.0 +old\n\nOther changes.*at most 2\.\d points/, smaller)
  end

  def test_fail_above_trips_on_a_significant_rise_past_it
    run = rblens("diff", *pair, "--fail-above", "5%")
    assert_equal 3, run.status.exitstatus
    assert_match(/the share of ink rose by 10\.0 points/, run.err)
    assert_includes run.out, "ink"
    rblens!("diff", *pair, "--fail-above", "11%")
    rblens!("diff", *pair, "--fail-above", "5%", "--ignore", "ink|new|old")
  end

  def test_a_caller_whose_own_code_grew_trips_it_too
    files = [side("a.rbl", { "run;step" => 5000 }), side("b.rbl", { "run;step" => 4000, "run" => 1000 })]
    assert_equal 3, rblens("diff", *files, "--fail-above", "5%").status.exitstatus
  end

  def test_sampling_noise_alone_is_seldom_significant
    random = Random.new(7)
    alarms = Array.new(20) do
      files = %w[a b].map { |name| side("#{name}.rbl", Array.new(2000) { "m#{((random.rand**3) * 60).floor}" }.tally) }
      changes(*files).values.any?(&:last)
    end
    assert_operator alarms.count(true), :<=, 1
  end

  def test_the_flame_graph_is_red_for_more_blue_for_less_and_grey_for_noise
    rblens!("diff", *pair.reverse, "-o", "diff.svg")
    run!(tool("xmllint"), "--noout", "diff.svg")
    svg = File.read(scratch("diff.svg"))
    fills = svg.scan(/<title>(\w+)\n[^<]*<.title><rect[^>]* fill="(#\h+)"/).to_h
    assert_equal %w[#ef8a62 #67a9cf #e4e6e9], fills.values_at("old", "draw", "parse")
    assert_includes svg, "stacks that are gone had 9%"
  end

  def test_idle_threads_that_dilute_the_shares_cause_a_warning
    assert_match(/33\.3% of .*shop\.rbl is threads that were idle/, rblens!("diff", recording, recording).err)
    assert_empty rblens!("diff", recording, recording, "--thread", "main").err
  end

  def test_what_cannot_be_compared_says_why
    assert_fails 2, /name two recordings/, "diff", recording
    %w[0.05 five 5%% -1%].each { assert_fails 2, /is not a percentage/, "diff", *pair, "--fail-above", _1 }
    assert_fails 2, /End it in .txt/, "diff", *pair, "-o", "diff.png"
    assert_fails 1, /cannot compare wall mode with cpu mode/, "diff", recording,
                 side("c.rbl", { "a" => 5 }, mode: "cpu")
    assert_fails 1, /has no samples to compare/, "diff", *pair, "--focus", "nothing"
  end
end
