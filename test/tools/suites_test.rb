# frozen_string_literal: true

require_relative "../test_helper"

# The test runner repeats a failed comparison of times once, and nothing else.
class SuitesTest < RbLensTest
  MISTIMED = "timing { assert_in_epsilon 1, first ? 2 : 1, 0.1 }"
  CRASH = "Process.kill(:KILL, Process.pid)"

  QUOTED = "\nOther#test = 1 s = F\n  1) Failure:\nOther#test [a.rb:1]:\nOnly a comparison of times failed.\n"

  FAULTS = {
    a_failure_that_quotes_another_suites_comparison: "flunk #{QUOTED.dump} if first",
    a_wrong_count: "assert_equal 1, first ? 2 : 1",
    an_unmarked_comparison: "assert_operator 1, :>, first ? 2 : 0",
    an_exception: "timing { raise 'broken' if first }",
    a_crash: "#{CRASH} if first",
    a_crash_after_the_summary: "#{MISTIMED}; Minitest.after_run { $stdout.flush; #{CRASH} } if first",
    a_failed_command_in_a_comparison: "timing { assert_operator run!(first ? 'false' : 'true').out.size, :<, 1 }",
    a_command_that_hangs: "timing { run!('timeout', first ? '0.01' : '60', 'sleep', '0.2') }",
    a_wrong_count_after_a_comparison: "#{MISTIMED}; assert_equal 1, first ? 2 : 1",
    a_failed_teardown_after_a_comparison: "#{MISTIMED}; define_singleton_method(:teardown) { flunk if first }"
  }.freeze

  FAULTS.each do |name, body|
    define_method("test_#{name}_fails_the_first_time") do
      run = run_suite(body)
      assert_equal [1, [1]], [run.status.exitstatus, runs], run.out
      assert_match(/^REPEATED in all: 0,.*\nFAILED sample/, run.out)
    end
  end

  def test_a_comparison_of_times_is_repeated_alone_and_named
    run = run_suite(MISTIMED, "timing { assert_operator 1, :<, 2 }")
    assert_equal [0, [2, 1]], [run.status.exitstatus, runs], run.out
    assert_match(/^REPEATED sample: Sample#test_0\nREPEATED in all: 1,.*\n2 passed, 0 failed, 0 skipped\n\z/, run.out)
  end

  def test_it_is_repeated_only_once
    run = run_suite("timing { assert_includes 1..2, 3 }")
    assert_equal [1, [2]], [run.status.exitstatus, runs], run.out
    assert_match(/^0 passed, 1 failed, 0 skipped\n\z/, run.out)
  end

  def test_a_later_skip_does_not_hide_it
    assert_equal 1, run_suite("timing { assert_includes 1..2, 3 }; skip 'no reader'").status.exitstatus
  end

  def test_nothing_is_repeated_beside_another_failure
    run = run_suite(MISTIMED, "refute first")
    assert_equal [1, [1, 1]], [run.status.exitstatus, runs], run.out
  end

  def test_a_suite_that_never_ends_fails
    run = run_suite("sleep", limit: 0.5)
    assert_equal 1, run.status.exitstatus
    assert_match(/^FAILED sample.*had not ended after 0.5 s/m, run.out)
  end

  def test_a_suite_without_tests_fails
    assert_equal 1, run_suite.status.exitstatus
  end

  private

  # Each body is a test, in which `first` says whether this is its first run.
  def run_suite(*bodies, limit: 60)
    tests = bodies.each_with_index.map do |body, index|
      "def test_#{index}; log = #{scratch("runs#{index}").dump}; first = !File.exist?(log); " \
        "File.write(log, '.', mode: 'a'); #{body}; end"
    end
    File.write(scratch("sample.rb"), "require '#{ROOT}/test/test_helper'\nclass Sample < RbLensTest\n" \
                                     "#{tests.join("\n")}\nend\n")
    run_command(RbConfig.ruby, "-r#{ROOT}/tools/suites", "-e", <<~RUBY)
      suites = Suites.new(limit: #{limit})
      suites.try("sample", Suites.minitest(RbConfig.ruby, [File.expand_path("sample.rb")]))
      suites.run_doubts
      suites.finish
    RUBY
  end

  def runs
    Dir[scratch("runs*")].sort.map { |log| File.size(log) }
  end
end
