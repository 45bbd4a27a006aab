# frozen_string_literal: true

require_relative "attach_helper"
require_relative "../support/truth_checks"

# The attach engine on the programs that time their own parts.
class AttachTruthTest < RbLensTest
  include TruthChecks
  include AttachHelper

  TOLERANCE = 3.0
  CALL_GRAPH_SAMPLES = 100_000

  (TARGET_YJIT ? [nil, "--yjit"] : [nil]).each do |jit|
    suffix = jit ? "_with_yjit" : ""
    TIMED.product(%w[wall cpu]).each do |name, mode|
      define_method("test_#{name}_has_true_#{mode}_shares#{suffix}") do
        assert_true_profile(workload(name, jit, "--mode", mode, "--interval", "500us"), name, mode)
      end
    end

    define_method("test_call_graph_has_no_impossible_stack#{suffix}") do
      samples = 0
      while samples < CALL_GRAPH_SAMPLES
        recorded = workload("call_graph", jit, "--interval", "100us")
        assert_only_real_calls recorded
        assert_operator total(recorded.report, "(lost)"), :<, recorded.report["duration"] / 2
        samples += recorded.report["samples"]["recorded"]
      end
    end
  end

  private

  def setting
    "#{VERSION}#{" stripped" if ENV["STRIPPED"]}"
  end

  def workload(name, jit, *options)
    record(*options, file: File.join(WORKLOADS, "#{name}.rb"), ruby: [*jit], env: SECONDS)
  end
end
