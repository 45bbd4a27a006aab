# frozen_string_literal: true

require_relative "profiling"

# Time and allocations in one recording, and the CPU time of a wall one.
class TwoModesTest < RbLensTest
  include Profiling

  WORK = "def make; 50_000.times { Object.new }; end; def nap; sleep 0.1; end\n"

  def made(json)
    total(json, "make")
  end

  def test_the_command_records_both_in_forks_and_execs_and_each_reading_command_chooses
    source = "#{WORK}make; nap; Process.wait(fork { make; exec(#{RUBY.dump}, '-e', #{"#{WORK}make".dump}) })"
    run = rblens!("record", "--mode", "wall,alloc", "--every", "1", "-o", "a.rbl", "--", RUBY, program(source))
    assert_includes run.err, "--mode alloc"
    wall = report("a.rbl")
    assert_equal ["wall", "alloc", []], wall.values_at("mode", "also", "warnings")
    assert_operator total(wall, "nap"), :>, 0.09
    alloc = report("a.rbl", "--mode", "alloc")
    assert_equal ["alloc", "objects", [], 2], [*alloc.values_at("mode", "unit", "warnings"), alloc["memory"].size]
    assert_in_delta 150_000, made(alloc), 100
    collapsed = rblens!("export", "a.rbl", "--mode", "alloc", "-f", "collapsed").out
    assert_in_delta(150_000, collapsed.lines.grep(/Object#make/).sum { |line| line[/\d+$/].to_i }, 100)
    assert_equal "alloc", JSON.parse(rblens!("diff", "a.rbl", "a.rbl", "--mode", "alloc", "--json").out)["mode"]
  end

  def test_a_killed_program_leaves_both
    rblens("record", "--mode", "cpu,alloc", "-o", "a.rbl", "--", RUBY,
           program("#{WORK}make; sleep 2; Process.kill(9, $$)"))
    assert_equal "cpu", report("a.rbl")["mode"]
    alloc = report("a.rbl", "--mode", "alloc")
    assert_equal 100, alloc["every"]
    assert_in_delta 50_000, made(alloc), 15_000
  end

  def test_the_api_records_both_and_reads_either
    wall, alloc, cpu, text, quick = evaluate(<<~RUBY)
      #{WORK}
      profile = RbLens.profile(mode: %i[wall alloc], every: 1) { alpha; make; nap }
      profile.save("a.collapsed", mode: :alloc)
      quick = RbLens.profile(mode: "alloc,wall", keep_if_slower_than: 60) { make }
      [profile.to_h, profile.to_h(mode: :alloc), profile.to_h(mode: :cpu), profile.report(mode: :alloc), quick.kept?]
    RUBY
    assert_equal [%w[wall alloc cpu], false], [[wall, alloc, cpu].map { |json| json["mode"] }, quick]
    assert_in_delta 50_000, made(alloc), 50
    assert_match(/Object#make.* 500\d\d$/, File.read(scratch("a.collapsed")))
    assert_includes text, "Allocated, by line"
    assert_operator total(cpu, "alpha"), :>, 0
    assert_operator total(cpu, "nap"), :<, total(wall, "nap") / 10
  end

  def test_a_request_has_only_its_own_objects_whatever_the_overhead_setting
    alloc = evaluate(<<~RUBY)
      #{WORK}
      def elsewhere; Array.new(20_000) { Object.new }; end
      turn = Queue.new
      earlier = Thread.new { turn.pop && elsewhere }
      app = ->(_) { turn << 1; earlier.join; Thread.new { elsewhere }.join; make; [200, {}, []] }
      kept = Queue.new
      rack = RbLens::Rack.new(app, authorize: ->(_) { true }, max_overhead: 0.01, dir: "kept",
                                   on_profile: ->(profile, _) { kept << profile })
      body = rack.call("REQUEST_METHOD" => "GET", "PATH_INFO" => "/", "QUERY_STRING" => "rblens=wall,alloc").last
      body.close if body.respond_to?(:close)
      kept.pop.to_h(mode: :alloc)
    RUBY
    assert_equal([true, false], %w[Object#make Object#elsewhere].map { |name| names(alloc).include?(name) })
  end

  def test_max_overhead_is_refused_with_allocations
    assert_fails 2, /raise --every/, "record", "--mode", "wall,alloc", "--max-overhead", "1%", "--", RUBY, "-e1"
    assert_match(/raise every/,
                 evaluate("RbLens.profile(mode: %i[wall alloc], max_overhead: 0.01) {} rescue $!.message"))
  end

  def test_a_mode_that_is_not_there_is_refused_with_the_cure
    evaluate("RbLens.profile(out: 'a.rbl') { alpha }; RbLens.profile(out: 'b.rbl', mode: :alloc) { 'x' * 9 }; nil")
    assert_fails 1, /in wall mode, and has no alloc mode. Record with --mode wall,alloc/, "report", "a.rbl",
                 "--mode=alloc"
    assert_fails 1, /in alloc mode, and has no cpu mode/, "report", "b.rbl", "--mode", "cpu"
    assert_fails 2, /Choose one of wall, cpu/, "report", "a.rbl", "--mode", "wall,alloc"
    assert_fails 2, /wall,alloc or cpu,alloc/, "record", "--mode", "wall,retained", "--", RUBY, "-e1"
    assert_fails 2, /alloc mode works from inside/, "record", "--mode", "wall,alloc", "--pid", Process.pid.to_s
    assert_equal "alloc", report("b.rbl", "--mode", "alloc")["mode"]
    messages = evaluate(<<~RUBY)
      [-> { RbLens.profile(mode: %i[wall retained]) {} }, -> { RbLens.continuous(mode: %i[wall alloc], dir: "d") },
       -> { RbLens.profile {}.report(mode: :alloc) }].map { |try| try.call rescue $!.message }
    RUBY
    [/\[:wall, :alloc\]/, /is of time/, /has no alloc mode/].zip(messages) { |wanted, text| assert_match wanted, text }
  end
end
