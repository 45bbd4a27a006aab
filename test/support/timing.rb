# frozen_string_literal: true

# Marks the assertions that compare measured times, which a busy machine can fail. tools/suites.rb repeats a test once
# if nothing else in it failed.
module Timing
  TAG = "Only a comparison of times failed."

  # The test goes on after a failed comparison in the block, so that it cannot hide a later failure of another kind.
  # Any other failure in the block, such as that of a command, ends the test as usual.
  def timing
    outer = @timing
    @timing = true
    yield
  ensure
    @timing = outer
  end

  # assert_in_epsilon calls assert_in_delta.
  %i[assert_operator assert_in_delta assert_includes assert_equal].each do |comparison|
    define_method(comparison) do |*arguments|
      super(*arguments)
    rescue Minitest::Assertion => e
      raise unless @timing

      @mistimed ||= e.exception("#{TAG}\n#{e.message}")
    end
  end

  def after_teardown
    super
    failures.replace([@mistimed]) if @mistimed && failures.all?(Minitest::Skip)
  end
end
