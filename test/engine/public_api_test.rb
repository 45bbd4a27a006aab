# frozen_string_literal: true

require_relative "../support/engine_helper"

# A Ruby without a layout table is still profiled, through the public API.
class PublicApiTest < RbLensTest
  include EngineHelper

  PUBLIC = { "RBLENS_WALKER" => "public", "WORKLOAD_SECONDS" => "1" }.freeze

  { "split" => "cpu", "blocking" => "wall" }.each do |name, mode|
    define_method("test_#{name}_keeps_its_#{mode}_shares") do
      recorded = record("--mode", mode, "--interval", "500us", file: File.join(WORKLOADS, "#{name}.rb"), env: PUBLIC)
      assert_equal "public", recorded.report["walker"]
      truth = JSON.parse(recorded.out).fetch(mode)
      sum = truth.keys.sum { |function| total(recorded.report, function) }
      truth.each do |function, seconds|
        timing { assert_in_delta seconds / truth.values.sum, total(recorded.report, function) / sum, 0.08, function }
      end
    end
  end

  def test_the_report_says_so_and_has_the_gc_and_the_threads
    recorded = record(env: PUBLIC, code: <<~RUBY)
      heap = Array.new(200_000) { |n| [n.to_s] }
      def collect; 5.times { GC.start }; end
      Thread.new { Thread.current.name = "collector"; collect; 500_000.times { |n| n * n } }.join
    RUBY
    assert_includes rblens!("report", recorded.path).out, "public API"
    own = report(recorded.path, "--thread", "collector")
    timing { assert_operator total(own, "(garbage collection)"), :>, 0.5 * total(own, "Object#collect") }
  end

  %w[fork_workers eval_churn gc_compact gc_stress short_threads finalizers odd_classes].each do |name|
    define_method("test_#{name}_is_unharmed") do
      recorded = record("--interval", "100us", file: File.join(HAZARDS, "#{name}.rb"), env: PUBLIC)
      assert_equal run!(RbConfig.ruby, File.join(HAZARDS, "#{name}.rb")).out, recorded.out
    end
  end
end
