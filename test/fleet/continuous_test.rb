# frozen_string_literal: true

require_relative "fleet_helper"

# RbLens.continuous, and the limit on the profiler's own cost.
class ContinuousTest < RbLensTest
  include FleetHelper

  def test_segments_follow_without_a_gap_and_answer_what_happened_then
    pid, from, to, threads = evaluate(<<~RUBY)
      RbLens.continuous(dir: "ring", rotate_every: 0.1, tags: { region: "eu" }, service: "shop")
      Thread.new { sleep }.name = "sleeper"
      alpha(0.4); sleep 0.05; from = Time.now; beta(0.5); to = Time.now; sleep 0.05; gamma(0.4)
      [Process.pid, *[from + 0.02, to].map { _1.utc.strftime("%FT%T.%LZ") }, Thread.list.size]
    RUBY
    found = report("ring")
    timing { assert_operator segments.size, :>=, 10 }
    assert_equal [2, [], 0.01, { "region" => "eu", "service" => "shop" }],
                 [threads, *found.values_at("warnings", "interval", "metadata")]
    assert_equal %w[main sleeper], found["threads"].map { _1["name"] }.sort
    assert_seamless found, pid, 0.03
    timing { assert_in_delta found["duration"], found["threads"].first["end"], 0.03 }
    then_only = report("ring", "--from", from, "--to", to)
    assert_equal %w[beta], parts(then_only)
    timing { assert_in_delta Time.parse(to) - Time.parse(from), total(then_only, "beta"), 0.04 }
  end

  def test_a_report_reads_only_the_segments_that_it_needs
    evaluate("RbLens.continuous(dir: 'ring', rotate_every: 0.1); alpha(0.3); nil")
    old = %w[01 02].map { |day| scratch("ring/rblens-202001#{day}T000000.000Z-1.rbl") }
    old.each_with_index do |path, index|
      index.zero? ? FileUtils.cp(segments.first, path) : File.write(path, "junk")
      File.utime(Time.now, Time.utc(2020, 1, index + 1, 0, 0, 10), path)
    end
    assert_match(/skipped/, rblens!("report", "ring").err)
    refute_match(/skipped/, rblens!("report", "ring", "--from", "2021-01-01").err)
    FileUtils.cp_r(scratch("ring"), scratch("other"), preserve: true)
    refute_match(/skipped/, rblens!("report", "ring", "other", "--from", "2021-01-01").err)
  end

  def test_the_oldest_make_room_and_other_files_stay
    FileUtils.mkdir(scratch("ring"))
    File.write(scratch("ring/mine.rbl"), "")
    evaluate("RbLens.continuous(dir: 'ring', rotate_every: 0.1, max_size: '20KB'); alpha(1); beta(0.25); nil")
    mine, *ours = segments
    assert_equal [scratch("ring/mine.rbl"), 4], [mine, ours.size]
    assert_includes parts(report(*ours)), "beta"
  end

  def test_forks_go_on_and_a_killed_one_keeps_all_but_its_last_second
    parent, *children = evaluate(<<~RUBY)
      RbLens.continuous(dir: "ring", rotate_every: 0.3)
      pids = [fork { beta(0.4) }, fork { gamma(0.4); exit!(0) }, fork { delta(0.4); sleep 1; Process.kill("KILL", $$) }]
      alpha(0.2); Process.waitall; system("true"); [$$, *pids]
    RUBY
    found = report("ring")
    assert_equal [parent, *children].sort, pids(found).sort
    [parent, *children].zip(PARTS) { |pid, part| assert_equal [part], parts(report("ring", "--thread", pid.to_s)) }
  end

  def test_it_outlives_its_directory_and_leaves_other_profiles_alone
    inner = evaluate(<<~RUBY)
      require "fileutils"
      running = RbLens.continuous(dir: "ring", rotate_every: 0.1)
      inner = RbLens.profile { alpha(0.3) }
      FileUtils.rm_rf("ring"); sleep 0.2; beta(0.2); running.stop; gamma
      RbLens.continuous(dir: "other").stop
      inner
    RUBY
    assert_equal [%w[alpha], %w[beta]], [parts(inner), parts(report("ring"))]
    timing { assert_in_epsilon inner["duration"], total(inner, "alpha"), 0.05 }
  end

  # Every frame changes between two samples, which makes each sample expensive.
  COSTLY = <<~RUBY
    def one(depth); depth.zero? ? Work.burn(0.00005) : one(depth - 1); end
    def two(depth); depth.zero? ? Work.burn(0.00005) : two(depth - 1); end
    def timed(seconds); start = Time.now; (one(300); two(300)) while Time.now - start < seconds; end
    def long; timed(3); end
    def short; timed(1); end
  RUBY

  # Samples are dense in `short` and few in `long`, so counting them without their weights gives the wrong share.
  def test_the_interval_lengthens_to_keep_the_cost_down_and_weights_stay_right
    free, held = evaluate("#{COSTLY}[nil, 0.01].map { |most| RbLens.profile(interval: 0.0001, max_overhead: most) { " \
                          "most ? (short; long) : timed(0.4) } }")
    timing do
      assert_operator free["overhead"], :>, 0.02
      assert_operator held["overhead"], :<, 0.0115
      assert_in_delta 0.75, total(held, "long") / held["duration"], 0.06
      assert_in_delta 1, (total(held, "long") + total(held, "short")) / held["duration"], 0.02
    end
    expected, recorded, lost = held["samples"].values_at("expected", "recorded", "lost")
    timing do
      assert_operator expected, :<, 15_000
      assert_in_epsilon expected, recorded + lost.values.sum, 0.05
    end
  end

  def test_the_report_gives_the_range_of_intervals
    code = "print RbLens.profile(interval: 0.0001, max_overhead: 0.001) { alpha(0.3) }.report"
    assert_match(/, every 100us to [\d.]+[um]s: /, run_gem(code).out)
  end

  # The sampler thread then often allocates under a thread's lock, while signals interrupt that thread in malloc.
  def test_quick_rotation_at_a_short_interval_does_not_hang_the_program
    hazard = File.join(ROOT, "test/hazards/escaping_blocks.rb")
    code = "RbLens.continuous(dir: 'ring', rotate_every: 0.1, interval: 0.00005); load #{hazard.dump}"
    Integer(ENV.fetch("HANG_RUNS", "1")).times do
      assert_equal "ok\n", run!("timeout", "-s", "KILL", "60", RUBY, "-I", LIB, "-rrblens", "-e", code).out
    end
  end

  def test_wrong_options_are_refused
    { "dir: '/dev/null/ring'" => /OutputError.*null/, "max_size: 'big'" => /max_size cannot be "big"/,
      "mode: :alloc" => /is of time/, "push: 'pyroscope:4040'" => /push needs a URL/,
      "tags: 1" => /tags must be a Hash/,
      "push: 'http://me:secret@host'" => /holds a password/, "max_overhead: 5" => /max_overhead cannot be 5/,
      "rotate: 1" => /unknown option rotate/,
      "dir: RbLens.continuous.to_s" => /is on already/ }.each do |options, message|
      assert_match message, evaluate("begin; RbLens.continuous(#{options}); rescue RbLens::Error => e; e.inspect; end")
    end
  end
end
