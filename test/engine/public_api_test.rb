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

  def test_native_frames_are_left_out_with_a_warning
    skip "native frames need Linux" if !RUBY_PLATFORM.include?("linux") || BUILD.end_with?("portable")
    run = rblens!("record", "--native", "-o", "a.rbl", "--", RbConfig.ruby, "-e", "sleep 0.05", env: PUBLIC)
    [run.err, rblens!("report", "a.rbl").out].each { assert_includes _1, "C frames were left out: no layout table" }
    assert_nil report("a.rbl")["native"]
  end

  def test_every_object_is_counted_under_its_method
    recorded = record("--mode", "alloc", "--every", "1", file: File.join(WORKLOADS, "alloc.rb"), env: PUBLIC)
    found = recorded.report
    JSON.parse(recorded.out)["objects"].each do |name, count|
      assert_in_delta count, total(found, name), 10, name
    end
    leak = found["functions"].find { _1["name"] == "Factory#leak" }
    assert_equal ["public", 100_000], [found["walker"], leak["classes"]["Factory::Widget"]]
    assert_ticks_add_up found
  end

  def test_sampling_time_too_adds_no_objects
    recorded = record("--mode", "wall,alloc", "--every", "1", env: PUBLIC, code: <<~RUBY)
      def spin(count); count -= 1 while count > 0; end
      spin(30_000_000)
    RUBY
    assert_operator total(recorded.report, "Object#spin"), :>, 0
    assert_equal 0, total(report(recorded.path, "--mode", "alloc"), "Object#spin")
  end

  def test_survivors_have_their_holders
    found = record("--mode", "retained", file: File.join(WORKLOADS, "holders.rb"), env: PUBLIC).report
    chains = found["sites"].to_h { _1.values_at("class", "held_by") }
    { "InConstant" => %w[Audit::SEEN Array], "InClassIvar" => %w[Registry.@entries Array],
      "InIvar" => %w[$cache Cache @items Hash], "InClosure" => %w[HOOK Proc Array] }
      .each { |name, chain| assert_equal chain, chains[name], name }
    assert_equal ["Thread.list", "Thread", "(its stack or fiber-local variables)", "Array"],
                 chains["InFiberLocal"] - ["Fiber"]
  end

  def test_the_value_of_an_ended_thread_is_no_leak
    found = record("--mode", "retained", env: PUBLIC, code: <<~RUBY).report
      class Result; end
      200.times { Thread.new { Result.new }.join }
    RUBY
    assert_operator found["classes"].sum { _1["class"] == "Result" ? _1["objects"] : 0 }, :<, 10
  end

  def test_objects_are_sampled_again_after_a_ractor
    skip "this Ruby has no Ractors" unless defined?(Ractor)
    found = record("--mode", "alloc", "--every", "1", env: PUBLIC, code: <<~RUBY).report
      def after; 1000.times { Object.new }; end
      ractor = Ractor.new { 1000.times { Object.new } }
      ractor.respond_to?(:value) ? ractor.value : ractor.take
      sleep 0.01 until Ractor.count == 1
      sleep 0.3
      after
    RUBY
    assert_in_delta 1000, total(found, "Object#after"), 10
    assert_operator found.dig("samples", "lost", "ractors"), :>=, 1000
  end

  %w[eval_churn gc_compact ractors].product(%w[alloc retained]) do |name, mode|
    define_method("test_#{name}_is_unharmed_in_#{mode}_mode") do
      recorded = record("--mode", mode, "--every", "7", file: File.join(HAZARDS, "#{name}.rb"), env: PUBLIC)
      assert_match(/\A(ok\n|skip: .*\n)\z/, recorded.out)
      assert_empty recorded.report["warnings"]
    end
  end

  %w[fork_workers eval_churn gc_compact gc_stress short_threads finalizers odd_classes].each do |name|
    define_method("test_#{name}_is_unharmed") do
      recorded = record("--interval", "100us", file: File.join(HAZARDS, "#{name}.rb"), env: PUBLIC)
      assert_equal run!(RbConfig.ruby, File.join(HAZARDS, "#{name}.rb")).out, recorded.out
    end
  end
end
