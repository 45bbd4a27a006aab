# frozen_string_literal: true

require_relative "../support/truth_checks"

# The in-process engine on the programs that time their own parts. TRUTH_SCHEDULER picks the scheduler.
class TruthTest < RbLensTest
  include TruthChecks

  TOLERANCE = 2.0
  SCHEDULER = ENV.fetch("TRUTH_SCHEDULER", "auto")
  # 10,000 ticks, as a difference of two points needs.
  OPTIONS = ["--interval", "250us", "--scheduler", SCHEDULER].freeze

  (YJIT ? [nil, "--yjit"] : [nil]).each do |jit|
    suffix = jit ? "_with_yjit" : ""
    TIMED.product(%w[wall cpu]).each do |name, mode|
      define_method("test_#{name}_has_true_#{mode}_shares#{suffix}") do
        assert_true_profile(workload(name, mode, jit), name, mode)
      end
    end

    define_method("test_call_graph_has_no_impossible_stack#{suffix}") do
      assert_only_real_calls(workload("call_graph", "wall", jit, "--interval", "100us"))
    end
  end

  def test_call_graph_has_no_impossible_stack_with_zjit
    assert_only_real_calls call_graph_with_zjit("--scheduler", SCHEDULER)
  end

  def test_call_graph_has_no_impossible_stack_beside_a_ractor
    assert_only_real_calls call_graph_beside_a_ractor("--scheduler", SCHEDULER)
  end

  private

  def setting
    "#{RUBY_VERSION} #{SCHEDULER}"
  end

  # Compiled, blocking.rb is on a CPU for a twentieth of its time, so it needs longer for enough ticks in cpu mode.
  def workload(name, mode, jit, *options)
    env = jit && [name.to_s, mode] == %w[blocking cpu] ? { "WORKLOAD_SECONDS" => "10" } : SECONDS
    record(*OPTIONS, "--mode", mode, *options, file: File.join(WORKLOADS, "#{name}.rb"), ruby: [*jit], env: env)
  end
end
