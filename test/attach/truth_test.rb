# frozen_string_literal: true

require_relative "attach_helper"
require_relative "../support/truth_checks"

# A remote engine on the programs that time their own parts. With BRIEF=1 each runs with YJIT in one mode, and without
# in the other.
class AttachTruthTest < RbLensTest
  include TruthChecks
  include AttachHelper

  TOLERANCE = 3.0
  CALL_GRAPH_SAMPLES = 100_000

  (TARGET_YJIT ? [nil, "--yjit"] : [nil]).each do |jit|
    suffix = jit ? "_with_yjit" : ""
    TIMED.product(%w[wall cpu]).each do |name, mode|
      next if jit && name == "blocking" && mode == "cpu"
      next if ENV.fetch("BRIEF", nil) && TARGET_YJIT && (mode == "wall") == jit.nil?

      define_method("test_#{name}_has_true_#{mode}_shares#{suffix}") do
        assert_true_profile(workload(name, jit, "--mode", mode, "--interval", "500us"), name, mode)
      end
    end

    define_method("test_call_graph_has_no_impossible_stack#{suffix}") do
      samples = 0
      while samples < CALL_GRAPH_SAMPLES
        recorded = workload("call_graph", jit, "--interval", shortest_interval)
        assert_only_real_calls recorded
        timing { assert_operator total(recorded.report, "(lost)"), :<, recorded.report["duration"] / 2 }
        samples += recorded.report["samples"]["recorded"]
      end
    end
  end

  # The kernel reports a thread as asleep while it still uses a CPU to block, so attached, that time goes to the code
  # around it. With YJIT this program computes so briefly that the error shows: see docs/internals/ptrace.md.
  def test_blocking_has_nearly_true_cpu_shares_with_yjit
    skip "this Ruby has no YJIT" unless TARGET_YJIT
    recorded = workload("blocking", "--yjit", "--mode", "cpu", "--interval", "500us")
    cpu = JSON.parse(recorded.out)["cpu"]
    expected = engine == "bpf" ? cpu["Blocking#compute"] : cpu.values.sum
    timing { assert_in_epsilon expected, total(recorded.report, "Blocking#compute"), 0.1 }
  end

  def test_call_graph_has_no_impossible_stack_beside_a_ractor
    recorded = call_graph_beside_a_ractor
    return assert_only_real_calls(recorded) unless engine == "bpf"

    checked_methods(recorded)
    assert_operator recorded.report["samples"]["lost"].fetch("ractors"), :>, 0
  end

  private

  def setting
    "#{engine} #{VERSION}#{" stripped" if ENV["STRIPPED"]}"
  end

  # A thread that waits for a CPU without the GVL is native too.
  def check_no_gvl(recorded)
    least, most = %w[cpu wall].map { |clock| JSON.parse(recorded.out).dig(clock, "NoGvl#compress") }
    assert_includes (least * 0.95)..(most * 1.05), thread_named(recorded.report, "compressor")["states"]["native"]
  end

  # Ruby 2.5 does not mark a woken thread as waiting for the GVL, so only the sum of idle and waiting is right.
  def check_gvl(recorded)
    return super if since?("2.6")

    main = thread_named(recorded.report, "main")["states"]
    timing do
      assert_in_epsilon JSON.parse(recorded.out).dig("wall", "Victim#poll"), main["idle"] + main["waiting"], 0.1
    end
  end

  def workload(name, jit, *options)
    record(*options, file: File.join(WORKLOADS, "#{name}.rb"), ruby: [*jit], env: SECONDS)
  end
end
