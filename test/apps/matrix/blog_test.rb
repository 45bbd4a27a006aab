# frozen_string_literal: true

require_relative "../servers"
require_relative "blog"

# A boot against stopwatches, and suites against `rspec --profile` and test-prof, each in the same run.
class BlogTest < RbLensTest
  include Servers

  FIRST_SCREEN = 24

  def record(env, *command)
    rblens!("record", "-o", "a.rbl", "--", *command, env: app_env(**env, "RUBYLIB" => nil))
  end

  def first_screen
    rblens!("report", "a.rbl").out.lines.first(FIRST_SCREEN).join
  end

  def assert_slowest_agree(output)
    theirs = output.scan(%r{^    ([\d.]+) seconds \./(\S+:\d+)$}).first(5)
    ours = report("a.rbl").dig("tests", "slowest")
    assert_equal 5, theirs.size
    timing do
      theirs.each do |seconds, location|
        near = ours.select { |row| row["location"] == location }.min_by { |row| (row["seconds"] - seconds.to_f).abs }
        assert_in_delta seconds.to_f, near&.fetch("seconds") || 0, [0.002, seconds.to_f * 0.02].max, location
      end
    end
  end

  # The first run fills Bootsnap's cache.
  def test_the_dearest_gems_agree_with_stopwatches_with_a_cold_and_a_warm_cache
    env = Blog.rails(scratch).merge("GROUP" => "full", "STOPWATCH" => scratch("times"))
    2.times do
      record(env, "bin/rails", "runner", "1")
      times = File.readlines(scratch("times")).to_h { |line| [line.split.first, line.split.last.to_f] }
      gems = report("a.rbl").dig("boot", "gems").to_h { |row| [row["name"], row] }
      assert_operator times.size, :>=, 40
      timing do
        times.max_by(10, &:last).each do |name, time|
          assert_in_delta time, gems.dig(name, "require") || 0, [0.02, time / 10].max, name
        end
      end
      assert_operator gems.dig("faker", "locales"), :>, gems.dig("faker", "require")
      assert gems.dig("rouge", "unused")
      %w[initializers/flags.rb initializers/prices.rb blog.warm_up].each { |name| assert_includes first_screen, name }
    end
  end

  def test_a_rails_suite_agrees_with_rspec_and_test_prof
    output = record(Blog.rails(scratch).merge("FPROF" => "1"), "bundle", "exec", "rspec", "--profile").out
    assert_slowest_agree output
    theirs = output.scan(/^ +(\w+) +(\d+) +(\d+) +[\d.]+s/).to_h { |name, *counts| [name, counts.map(&:to_i)] }
    ours = report("a.rbl").dig("tests", "factories").to_h { [_1["name"], _1.values_at("count", "direct")] }
    assert_equal(theirs, ours.reject { |name, _| name.include?("(") })
    assert_match(/^Slow tests: .*The factory comment .*a cascade: each call makes 6 more/, first_screen)
  end

  def test_rails_and_rake_run_minitest_in_forked_workers
    env = Blog.rails(scratch)
    [%w[bin/rails test], %w[bundle exec rake test]].each do |command|
      assert_match(/61 tests in parallel/, record(env, *command).out)
      assert_equal [{ "CommentTest" => 61 }, 180], [counts("group", "a.rbl"), counts("factory", "a.rbl")["account"]]
      assert_match(/^Slow tests: The suite of 61 examples/, first_screen)
    end
  end

  def test_a_real_gems_suite_agrees_with_rspec
    env = Blog.addressable(scratch)
    command = %w[bundle exec rspec --order rand:1 --format documentation]
    outputs = [run!(*command, env: env), record(env, *command)].map { |run| run.out.b.sub(/^Finished in.*/, "") }
    assert_equal(*outputs.map { |output| output.gsub(/0x\h+/, "") })
    assert_equal outputs.last[/^(\d+) examples/, 1].to_i, report("a.rbl").dig("tests", "count")
    assert_slowest_agree record(env, "bundle", "exec", "rspec", "--profile").out
  end
end
