# frozen_string_literal: true

require_relative "../support/engine_helper"
require_relative "../gem/profiling"

# The alloc and retained modes.
class MemoryTest < RbLensTest
  include Profiling
  include EngineHelper

  ALLOC = File.join(WORKLOADS, "alloc.rb")

  def count_of(report, name)
    report["classes"].find { |row| row["class"] == name }&.fetch("objects")
  end

  [[], ["--yjit"]].first(YJIT ? 2 : 1).each do |jit|
    define_method("test_every_object_is_counted#{jit.join.tr("-", "_")}") do
      recorded = record("--mode", "alloc", "--every", "1", file: ALLOC, ruby: jit)
      found = recorded.report
      JSON.parse(recorded.out)["objects"].each { |name, count| assert_in_delta count, total(found, name), 10, name }
      assert_equal ["objects", 1], found.values_at("unit", "every")
      assert_equal 100_000, function(found, "Factory#leak")["classes"]["Factory::Widget"]
      assert_in_delta 600_000, function(found, "block in Factory#arrays")["lines"]["13"], 10
      assert_equal([["allocation_hotspot", "block in Factory#strings", 9]],
                   found["findings"].map { _1.values_at("kind", "function", "line") })
      assert_ticks_add_up found
    end
  end

  def test_sampled_shares_are_within_two_points
    recorded = record("--mode", "alloc", "--every", "100", file: ALLOC)
    truth = JSON.parse(recorded.out)["objects"]
    truth.each { |name, count| assert_in_delta count, total(recorded.report, name), truth.values.sum * 0.025, name }
    whole = truth.keys.sum { |name| total(recorded.report, name) }.to_f
    truth.each do |name, count|
      assert_in_delta count.fdiv(truth.values.sum), total(recorded.report, name) / whole, 0.02
    end
  end

  def test_a_rhythm_in_the_program_does_not_bias_the_sample
    found = evaluate("A = Class.new; B = Class.new; " \
                     "RbLens.profile(mode: :alloc, every: 2) { 50_000.times { A.new; B.new } }")
    %w[A B].each { |name| assert_in_delta 50_000, count_of(found, name), 2000 }
  end

  def test_the_planted_leak_is_found
    recorded = record("--mode", "retained", file: ALLOC)
    found = recorded.report
    assert_equal 100_000, function(found, "Factory#leak")["classes"]["Factory::Widget"]
    %w[strings arrays].each { |name| assert_operator total(found, "Factory##{name}"), :<=, 10 }
    assert_equal ["block in Factory#leak", 17], found["findings"].first.values_at("function", "line")
    middle = "#{(found["duration"] * 500).round}ms"
    halves = %w[--to --from].map { |side| count_of(report(recorded.path, side, middle), "Factory::Widget").to_i }
    assert_equal 100_000, halves.sum
    assert_predicate halves.min, :positive?
  end

  def test_steady_growth_is_distinguished_from_what_was_made_once
    once, steady = evaluate(<<~RUBY).map { |found| found["findings"].map { _1.values_at("kind", "function") } }
      def load_table; $table = Array.new(2000) { "x" * 2000 }; end
      def leak; ($kept ||= []) << "y" * 5000; end
      [false, true].map { |leaks| RbLens.profile(mode: :retained) { load_table; 100.times { leak if leaks; sleep 0.005 } } }
    RUBY
    assert_equal [["retained_memory", "block in Object#load_table"]], once
    assert_equal [%w[memory_growth Object#leak]], steady
  end

  def test_survivors_are_followed_through_compaction
    found, moved = evaluate(<<~RUBY)
      Kept = Class.new; Dropped = Class.new
      # On a thread of its own, whose stack cannot keep the garbage alive.
      def make; Thread.new { $made = Array.new(60_000) { |n| n % 20 == 0 ? Kept.new : Dropped.new }.grep(Kept); 0 }.join; end
      profile = RbLens.profile(mode: :retained) do
        make
        $kept = $made
        GC.start
        moved = GC.compact[:moved].values.sum
        1000.times { |index| $kept[index] = nil }
        3.times { make; $made.clear; GC.compact }
        moved
      end
      [profile, profile.value]
    RUBY
    assert_operator moved, :>, 1000
    assert_in_delta 2000, count_of(found, "Kept"), 5
    assert_operator count_of(found, "Dropped").to_i, :<, 5
  end

  def test_bytes_include_what_an_object_owns
    %w[alloc retained].each do |mode|
      found = evaluate(<<~RUBY)
        def big; $big = Array.new(20) { "x" * 4_000_000 }; end
        RbLens.profile(mode: :#{mode}) { big }
      RUBY
      assert_in_epsilon 8e7, function(found, "Object#big")["bytes"], 0.01
    end
  end

  def test_classes_are_named_without_calling_the_program
    found = evaluate(<<~RUBY)
      class Shy; def self.name; abort "asked"; end; def self.to_s; abort "asked"; end; end
      nameless = Class.new
      RbLens.profile(mode: :alloc) { 7.times { Shy.new }; 9.times { nameless.new } }
    RUBY
    assert_equal [7, 9], [count_of(found, "Shy"), count_of(found, "(anonymous)")]
  end

  def test_threads_labels_and_overlapping_profiles_are_kept_apart
    all, own, time = evaluate(<<~RUBY)
      Mine = Class.new; Theirs = Class.new
      all = RbLens.profile(mode: :retained) do
        RbLens.profile do
          RbLens.profile(mode: :alloc, threads: [Thread.current]) do
            Thread.new { $theirs = Array.new(300) { Theirs.new } }.join
            RbLens.label(job: "a") { $mine = Array.new(200) { Mine.new } }
            alpha
          end
        end
      end
      [all, all.value.value, all.value]
    RUBY
    assert_equal([[200, 300], [200, nil]], [all, own].map { |found| %w[Mine Theirs].map { count_of(found, _1) } })
    assert_in_delta 200, own["labels"]["job"]["a"], 10
    assert_equal %w[alpha], parts(time)
    assert_empty names(own).grep(/RbLens/)
  end

  def test_a_duration_ends_the_sampling_but_survivors_are_those_at_the_end
    made, kept = evaluate(<<~RUBY)
      Early = Class.new; Late = Class.new
      %i[alloc retained].map do |mode|
        RbLens.profile(mode: mode, duration: 0.3) do
          $early = Array.new(100) { Early.new }
          sleep 0.6
          $late = Array.new(100) { Late.new }
          60.times { |index| $early[index] = nil }
        end
      end
    RUBY
    assert_equal [100, nil, nil], [count_of(made, "Early"), count_of(made, "Late"), count_of(kept, "Late")]
    assert_in_delta 40, count_of(kept, "Early"), 2
  end

  def test_forked_children_are_followed_also_through_a_sudden_exit
    %w[alloc retained].each do |mode|
      found = record("--mode", mode, "--subprocesses", code: <<~RUBY).report
        Child = Class.new
        Process.wait(fork { sleep 0.01; $kept = Array.new(500) { Child.new }; exit!(0) })
      RUBY
      assert_equal 500, count_of(found, "Child")
    end
  end

  # The variables give each GC as much garbage as a lazy sweep sometimes does.
  def test_much_garbage_in_many_objects_is_no_spike
    env = %w[MALLOC OLDMALLOC].product(%w[LIMIT LIMIT_MAX]).to_h { ["RUBY_GC_#{_1.join("_")}", "70000000"] }
    found = record("--mode", "retained", code: 'GC.start; 1000.times { "x" * 100_000 }', env: env).report
    assert_operator found["peak"]["bytes"], :>, 64 << 20
    refute_includes found["findings"].map { _1["kind"] }, "memory_spike"
  end

  def test_a_disabled_gc_stays_disabled
    assert evaluate("GC.disable; RbLens.profile(mode: :retained) { 'a' * 3 }; GC.enable")
  end

  def test_old_garbage_is_no_leak_where_the_program_turned_off_major_collections
    skip "Ruby #{RUBY_VERSION} has no GC.config" unless GC.respond_to?(:config)
    found = evaluate(<<~RUBY)
      GC.config(rgengc_allow_full_mark: false)
      Old = Class.new
      RbLens.profile(mode: :retained) { $held = Array.new(5000) { Old.new }; 5.times { GC.start(full_mark: false) }; $held.clear }
    RUBY
    assert_operator count_of(found, "Old").to_i, :<, 10
  end

  def test_options_that_do_not_fit_are_refused
    { %w[--every 5] => /--every counts objects.*--mode alloc/, %w[--mode alloc --every 0] => /--every cannot be '0'/,
      %w[--mode alloc --interval 1ms] => /Use --every/, %w[--mode retained --native] => /no C frames/,
      %w[--mode alloc --engine attach] => /alloc mode works from inside/ }.each do |options, message|
      assert_fails 2, message, "record", *options, "--", "true"
    end
  end
end
