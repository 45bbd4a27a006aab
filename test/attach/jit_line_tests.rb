# frozen_string_literal: true

require_relative "attach_helper"

# The lines of a leaf that a JIT runs, seen from outside. They run with the other tests of stacks.
module JitLineTests
  include AttachHelper

  %w[--yjit --zjit].each do |jit|
    define_method("test_a_compiled_leaf_has_its_lines_with_#{jit.delete("-")}") do
      unless since?("3.3") && run_command(TARGET, jit, "-e", "RubyVM::#{jit.delete("-").upcase}").status.success?
        skip "this Ruby has no #{jit}"
      end
      assert_true_lines record("--mode", "cpu", "--interval", "1ms", file: JIT_LINES, ruby: [jit])
    end
  end

  def test_compiling_a_branch_is_not_charged_to_the_line_that_it_skips
    skip "this Ruby has no --yjit" unless since?("3.3") && TARGET_YJIT
    recorded = record("--interval", "500us", ruby: %w[--yjit --yjit-call-threshold=1], code: <<~RUBY)
      source = "def work(count)\\n if count < 0\\n  i = count.abs\\n end\\n i = 0; i += 1 while i < count\\nend"
      1500.times { eval(source, nil, "work.rb", 1); work(1) }
    RUBY
    work = function(recorded.report, "Object#work")
    assert_operator work["lines"].fetch("5", 0), :>, 0
    refute_includes work["lines"].keys, "3"
  end

  # Compiled code saves its line only when it calls out, so it would stay at the line of the call.
  def test_under_zjit_the_leaf_has_no_line_that_it_has_left
    skip "this Ruby has no ZJIT" unless run_command(TARGET, "--zjit", "-e", "RubyVM::ZJIT").status.success?
    recorded = record("--interval", "1ms", ruby: ["--zjit"], code: <<~RUBY)
      def work(count)
        Process.pid
        count -= 1 while count > 0
      end
      500.times { work(10) }
      stop = Time.now + 0.5
      work(1_000_000) while Time.now < stop
    RUBY
    work = function(recorded.report, "Object#work")
    assert_operator work["lines"].values_at("1", "2").compact.sum, :<, work["total"] / 2
  end
end
