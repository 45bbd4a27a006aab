# frozen_string_literal: true

require_relative "diff_sides"

# Which changes `diff` names, and how each format shows them.
class DiffTest < RbLensTest
  include DiffSides

  def pair(scale = 100)
    [side("before.rbl", { "parse" => 50 * scale, "draw;ink;ink" => 30 * scale, "old" => 20 * scale }),
     side("after.rbl", { "parse" => 51 * scale, "draw;ink;ink" => 40 * scale, "new" => 9 * scale }, file: "moved/a.rb")]
  end

  def shares(*files)
    compared(*files)["functions"].to_h { |row| [row["name"], row.values_at("before", "after", "significant")] }
  end

  def test_shares_are_compared_by_name_and_recursion_counts_once
    assert_equal({ "main" => [1, 1, false], "parse" => [0.5, 0.51, false], "draw" => [0.3, 0.4, true],
                   "ink" => [0.3, 0.4, true], "old" => [0.2, 0, true], "new" => [0, 0.09, true] }, shares(*pair))
    assert_equal [0.3, 0.4, false], shares(*pair(1))["ink"]
  end

  def test_sampling_noise_alone_is_seldom_significant
    random = Random.new(7)
    alarms = Array.new(20) do
      files = %w[a b].map { |name| side("#{name}.rbl", Array.new(2000) { "m#{((random.rand**3) * 60).floor}" }.tally) }
      shares(*files).values.any?(&:last)
    end
    assert_operator alarms.count(true), :<=, 1
  end

  def test_c_calls_blocks_and_gc_belong_to_the_ruby_method
    slow = { "load;find;Array#each;block in find;String#==" => 400, "load;find;(garbage collection)" => 200 }
    assert_equal [["find", "load", 0.05, 0.6]],
                 changes(*sides({ "load;find" => 50, "load" => 90, "save" => 300 },
                                { **slow, "load" => 90, "save" => 300 }))
  end

  def test_a_block_that_another_method_calls_belongs_to_the_method_that_it_is_in
    files = sides(*[100, 700].map { |time| { "job;locked;block in job" => time, "job;save" => 300 } })
    assert_equal [["job", "main", 0.1, 0.7]], changes(*files)
  end

  def test_the_outermost_method_that_vanished_is_named_with_its_caller
    rest = { "page" => 100, "page;title" => 200 }
    files = sides({ "page;search;xpath;step" => 500, "page;search;xpath;sort" => 400, **rest }, rest)
    assert_equal [["search", "page", 0.9, 0]], changes(*files)
    assert_equal [["search", "page", 0, 0.9]], changes(*files.reverse)
    assert_equal(%w[gone new], [files, files.reverse].map { |pair| compared(*pair)["changes"][0]["presence"] })
  end

  def test_a_shared_helper_is_not_blamed_for_one_of_its_callers
    assert_equal [["slow", "main", 0.3, 0.6]],
                 changes(*sides(*[300, 600].map { |time| { "slow;spin" => time, "steady;spin" => 100 } }))
  end

  def test_the_apps_method_is_named_for_a_gem_that_it_calls_more
    find, run = %w[find run].map { |name| "#{name}@/g/gems/orm-1.0/orm.rb:1:2" }
    files = sides(*[300, 900].map { |time| { "index;#{find};#{run}" => time, "boot" => 500 } })
    assert_equal [["index", "main", 0.3, 0.9]], changes(*files)
  end

  def test_an_edited_method_that_became_too_cheap_to_sample_is_named_before_its_callers
    files = { "1.0" => 900, "1.1" => 0 }.map do |version, time|
      parse, read, scan = %w[parse read scan].map { |name| "#{name}@/g/gems/mime-#{version}/mime.rb:1:2" }
      side("#{version}.rbl", { "#{parse};#{read};#{scan}" => time, parse => 100 }.select { |_, ms| ms.positive? })
    end
    assert_equal [["scan", "read", 0.9, 0]], changes(*files)
  end

  def test_separate_changes_are_listed_apart_and_those_against_the_verdict_last
    before = { "run;a" => 300, "run;b" => 200, "run;c" => 500, "run;d" => 700, "run;e" => 600 }
    assert_equal %w[a b d],
                 changes(*sides(before, before.merge("run;a" => 900, "run;b" => 600, "run;d" => 50))).map(&:first)
  end

  def test_a_caller_whose_own_code_grew_is_named
    files = sides({ "run;step" => 4000, "run" => 10 }, { "run;step" => 4000, "run" => 1000 })
    assert_equal [["run", "main", 0.01, 1]], changes(*files)
    assert compared(*files)["changes"][0]["own"]
  end

  def test_the_bodies_of_files_match_across_checkouts_and_versions
    files = [["one", "1.0", 100], ["two/deeper", "1.1", 700]].map do |root, version, time|
      script = "<main>@/#{root}/#{root[0, 3]}.rb:0:1"
      stacks = { "/#{root}/lib/slow.rb" => time, "/#{root}/lib/quick.rb" => 200,
                 "/g/gems/ox-#{version}/lib/slow.rb" => 300 }
      now = 0
      samples = stacks.map do |file, ms|
        "sample|1|#{(now += ms) - ms}|#{ms}|running|#{script};<top (required)>@#{file}:0:4\n"
      end
      recording("process|1\nthread|1||main\n#{samples.join}end|#{now}|0|#{now}|#{now}", name: "#{version}.rbl")
    end
    json = compared(*files)
    assert_equal([["<top (required)>", "/two/deeper/lib/slow.rb", 4, 0.1, 0.7]],
                 json["changes"].map { |change| change.values_at("function", "file", "line", "before", "after") })
    assert_equal 4, json["functions"].size
  end

  def test_a_template_matches_whatever_its_hash
    files = sides(*%w[4027395018_24 _981234_880].map { |id| { "_show_html_erb__#{id}@show.html.erb:0:1" => 600 } })
    assert_equal ["same", []], compared(*files).values_at("verdict", "changes")
  end

  def test_the_text_and_the_markdown_say_what_the_json_says
    files = sides({ "page" => 500 }, { "page" => 500, "page;search" => 50, "page;search;scan" => 250 })
    verdict = "Slower. The cost went from 500ms to 800ms, 60.0% more."
    assert_equal verdict, compared(*files)["text"].lines(chomp: true).first
    text = rblens!("diff", *files).out
    assert_match(/\A#{verdict}\nBefore: \S*before.rbl, 500 samples. After: \S*after.rbl, 800 samples.\n/, text)
    assert_match(/ 0s +300ms +\+300ms +search +a.rb:9 \(new\)\n +called by page \(a.rb:9\)\n +mostly in scan /, text)
    markdown = rblens!("diff", *files, "--format", "markdown").out
    assert_includes markdown, "**#{verdict}**"
    assert_includes markdown, "| 0s | 300ms | +300ms | `search` | `a.rb`:9 (new) called by `page` (`a.rb`:9)"
  end

  def test_the_flame_graph_names_both_files_and_colours_the_methods_that_changed
    rblens!("diff", *pair.reverse.map { File.basename(_1) }, "-o", "diff.svg")
    run!(tool("xmllint"), "--noout", "diff.svg")
    svg = File.read(scratch("diff.svg"))
    fills = svg.scan(/<title>(\w+)\n[^<]*<.title><rect[^>]* fill="(#\h+)"/).to_h
    assert_equal %w[#f4593b #4a9fd8 #d1e5f0 #e4e6e9], fills.values_at("old", "ink", "draw", "parse")
    assert_includes svg, ">after.rbl → before.rbl<"
    assert_includes svg, "+2s old, new, from 0s to 2s"
    assert_includes svg, "-900ms new, gone, from 900ms to 0s"
  end

  def test_the_flame_graph_marks_each_small_box_of_a_method_with_many_callers
    files = sides(*[3, 8].map { |time| (1..50).flat_map { [["m#{_1}", 97], ["m#{_1};escape", time]] }.to_h })
    svg = rblens!("diff", *files, "--format", "flamegraph").out
    assert_equal({ %w[escape #f4593b] => 50 },
                 svg.scan(/data-change="1"><title>(\w+)[^<]*<.title><rect[^>]* fill="(#\h+)"/).tally)
    assert_includes svg, "+250ms escape, from 150ms to 400ms"
  end

  def test_groups_match_across_versions_and_have_costs
    files = { "1.0" => 200, "1.1" => 700 }.map do |version, time|
      side("#{version}.rbl", { "run" => 300, "run;dump@/g/gems/ox-#{version}/ox.rb:1:2;String#<<" => time })
    end
    rows = ->(key) { compared(*files, "--by", key)["groups"].map(&:values) }
    assert_equal [["ox", 0.2, 0.7, true], ["(app)", 0.3, 0.3, false]], rows.call("gem")
    assert_equal [["/g/gems/ox-1.1/ox.rb", 0.2, 0.7, true], ["a.rb", 0.3, 0.3, false]], rows.call("file")
    assert_equal [["main", 0.5, 1, true]], rows.call("thread")
    assert_match(/ 200ms +700ms +\+500ms +ox\n.* \(app\) \(within noise\)/, rblens!("diff", *files, "--by", "gem").out)
    assert_equal [["Order", 0.4, 0.4, false], ["Mail", 0.1, 0.1, false]].sort,
                 compared(recording, recording, "--by", "job")["groups"].map(&:values).sort
    assert_fails 1, /no sample has the label 'route'/, "diff", *files, "--by", "route"
    assert_fails 2, /no rows for --by/, "diff", *files, "--by", "gem", "-o", "a.svg"
  end

  def test_what_cannot_be_compared_says_why
    assert_fails 2, /name two recordings/, "diff", recording
    %w[0.05 five 5%% -1%].each { assert_fails 2, /is not a percentage/, "diff", *pair, "--fail-above", _1 }
    assert_fails 2, /End it in .txt/, "diff", *pair, "-o", "diff.png"
    assert_fails 1, /cannot compare wall mode with cpu mode/, "diff", recording, side("c.rbl", { "a" => 5 })
    assert_fails 1, /has no samples to compare/, "diff", *pair, "--focus", "nothing"
  end
end
