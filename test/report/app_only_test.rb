# frozen_string_literal: true

require_relative "recordings"

class AppOnlyTest < RbLensTest
  include Recordings

  WEB = "Web#call@/gems/web-2.0/lib/web.rb:1:2;Kernel#catch;Web#route@/gems/web-2.0/lib/route.rb:1:2"
  CART = "#{WEB};Cart#total@/app/cart.rb:2"
  ORM = "Orm#find@/gems/orm-1.0/lib/orm.rb:1:2;Set#each@/usr/lib/ruby/3.4.0/set.rb:1:2;" \
        "Orm#load@/gems/orm-1.0/lib/orm.rb:5:6"
  SCRIPT = <<~SCRIPT
    process|1
    thread|1||main focus
    sample|1|0|700|idle|#{CART}:3;#{ORM};Mutex#lock
    sample|1|700|100|gc|#{CART}:3;#{ORM};(garbage collection);(marking)
    sample|1|800|80|running|#{CART}:3;#{ORM};Sql#run@/gems/sql-1.0/lib/sql.rb:1:2;Sql#step
    sample|1|880|60|running|#{CART}:4;JSON.parse@/usr/lib/ruby/3.4.0/json.rb:1:2;Parser#parse
    sample|1|940|40|running|#{CART}:5;Array#each;block in Cart#total@/app/cart.rb:5:5
    sample|1|980|20|running|#{WEB};(truncated);#{ORM}
    end|1000|1|1000|1000
  SCRIPT

  def collapsed(*options)
    rblens!("export", recording(SCRIPT), "--format", "collapsed", "--app-only", *options).out.lines(chomp: true).sort
  end

  def test_each_stretch_in_a_gem_is_its_first_frame
    assert_equal ["Web#call;(truncated);Orm#find 20000",
                  "Web#call;Cart#total;Array#each;block in Cart#total 40000",
                  "Web#call;Cart#total;JSON.parse 60000",
                  "Web#call;Cart#total;Orm#find 700000",
                  "Web#call;Cart#total;Orm#find;(garbage collection);(marking) 100000",
                  "Web#call;Cart#total;Orm#find;Sql#run 80000"], collapsed
  end

  def test_no_weight_changes_and_no_hidden_frame_is_listed
    json = report(recording(SCRIPT), "--app-only")
    assert_equal [1.0, []], [weight(json), json["warnings"]]
    assert_equal [0.72, 0.9], named(json["functions"], "Orm#find").values_at("self", "total")
    assert_empty json["functions"].map { |function| function["name"] } & %w[Orm#load Web#route Mutex#lock]
    refute_includes rblens!("export", recording(SCRIPT), "--app-only", "--format", "speedscope").out, "Orm#load"
  end

  def test_patterns_and_findings_see_every_frame
    assert_equal ["Web#call;Cart#total;Orm#find;Sql#run 80000"], collapsed("--focus", "Sql#step")
    findings = report(recording(SCRIPT), "--app-only")["findings"]
    assert_includes findings.map { |finding| finding["kind"] }, "lock_wait"
    assert_equal report(recording(SCRIPT))["findings"], findings
  end

  def test_a_diff_shortens_both_sides
    out = rblens!("diff", recording(SCRIPT), recording(SCRIPT, name: "after.rbl"), "--app-only", "--json").out
    assert_includes out, "Orm#find"
    refute_includes out, "Orm#load"
  end

  def test_a_diffs_cost_still_leaves_out_a_gems_wait_for_another_thread
    path = recording(SCRIPT.sub("Mutex#lock", "Thread#join"))
    costs = [[], ["--app-only"]].map do |options|
      JSON.parse(rblens!("diff", path, path, "--json", *options).out).dig("after", "cost")
    end
    assert_equal [0.3, 0.3], costs
  end

  def test_a_format_without_paths_is_warned_of
    File.write(scratch("stacks.txt"), "a;b 10\n")
    assert_match(/--app-only needs stacks with their files' paths/, rblens!("report", "stacks.txt", "--app-only").err)
  end
end
