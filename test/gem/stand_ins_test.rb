# frozen_string_literal: true

require_relative "profiling"

# The stand-ins for stackprof and Vernier must not harm a program. test/apps runs them with their real users.
class StandInsTest < RbLensTest
  include Profiling

  def test_stackprof_results_that_are_never_read_do_not_grow
    runs, samples = evaluate(<<~RUBY)
      require "rblens/stackprof"
      300.times { StackProf.start(mode: :wall, interval: 100); sleep 0.001; StackProf.stop }
      GC.start
      [ObjectSpace.each_object(RbLens::StackProfTally::Run).count, StackProf.results[:samples]]
    RUBY
    assert_operator runs, :<, 100
    assert_operator samples, :>=, 2500
  end

  def test_an_interrupted_stackprof_stop_loses_nothing
    assert_equal ["interrupted", false, true], evaluate(<<~RUBY)
      require "rblens/stackprof"
      StackProf.start(mode: :wall)
      alpha
      counting = TracePoint.new(:call) { |point| Thread.current.raise("interrupted") if point.method_id == :runs_of }
      [(counting.enable { StackProf.stop } rescue $!.message), StackProf.running?,
       StackProf.results[:frames].values.any? { |frame| frame[:name] == "Object#alpha" }]
    RUBY
  end

  def test_stackprofs_first_frame_is_the_leaf_of_its_hottest_stack
    assert_equal "Kernel#sleep", evaluate(<<~RUBY)
      require "rblens/stackprof"
      StackProf.run(mode: :wall) { alpha(0.005); sleep 0.3 }[:frames].values.first[:name]
    RUBY
  end

  def test_stackprof_takes_the_intervals_that_the_real_gem_takes
    refused = %w[ArgumentError ArgumentError TypeError TypeError]
    assert_equal [[990.5, true], ["3/2", true], *refused], evaluate(<<~RUBY)
      require "rblens/stackprof"
      [990.5, 3r / 2, 0.5, 1e6, "1000", false].map do |interval|
        StackProf.run(interval: interval) { alpha }.then { |found| [found[:interval], found[:samples] > 20] }
      rescue StandardError => e
        e.class.name
      end
    RUBY
  end

  def test_stackprofs_totals_edges_and_lines_are_those_of_its_raw_samples
    result = evaluate(<<~RUBY)
      require "rblens/stackprof"
      def down(depth)
        depth.zero? ? [alpha(0.003), StackProf.sample, GC.start] : down(depth - 1)
      end
      2.times { StackProf.start(mode: :wall, raw: true); 5.times { |depth| down(depth) }; StackProf.stop }
      StackProf.results
    RUBY
    expected = Hash.new { |frames, id| frames[id] = { "total_samples" => 0, "samples" => 0 } }
    raw, lines = result.values_at("raw", "raw_lines")
    until raw.empty?
      stack = raw.shift(raw.shift).map(&:to_s).zip(lines.shift(lines.shift))
      count_stack(expected, stack, [raw.shift, lines.shift].first)
    end
    assert_equal(expected, result["frames"].transform_values { _1.slice(*%w[total_samples samples edges lines]) })
    assert_equal [result["samples"]] * 2, [expected.values.sum { _1["samples"] }, result["raw_timestamp_deltas"].size]
    collecting = result["frames"].values.find { _1["name"] == "(garbage collection)" }
    assert_equal result["gc_samples"], collecting["total_samples"]
  end

  def count_stack(frames, stack, count)
    stack.map(&:first).uniq.each { |id| frames[id]["total_samples"] += count }
    frames[stack.last.first]["samples"] += count
    stack.each_cons(2) { |(caller, _), (callee, _)| (frames[caller]["edges"] ||= Hash.new(0))[callee] += count }
    stack.each_with_index do |(id, line), depth|
      sums = line.positive? ? (frames[id]["lines"] ||= {})[line.to_s] ||= [0, 0] : next
      sums[0] += count
      sums[1] += count if depth == stack.size - 1
    end
  end

  def test_stackprofs_own_samples_survive_compaction_and_dropped_code
    assert_equal (0..19).map { |index| "Object#m#{index}" }, evaluate(<<~'RUBY')
      require "rblens/stackprof"
      result = StackProf.run(mode: :custom) do
        20.times do |index|
          eval("def m#{index}; StackProf.sample; end; m#{index}; undef m#{index}")
          GC.respond_to?(:compact) && RUBY_VERSION >= "3" ? GC.compact : GC.start
        end
      end
      result[:frames].values.map { |frame| frame[:name] }.grep(/#m\d|RbLens/)
    RUBY
  end

  def test_the_gems_look_loaded_without_being_installed
    run = run_command(RUBY, "-w", "-I", LIB, "-e", <<~RUBY)
      require "rblens/stackprof"
      require "rblens/vernier"
      p %w[stackprof stackprof/middleware vernier].map { |name| require name }, gem("vernier", ">= 0.7")
      p %w[stackprof vernier other].map { |name| Gem.loaded_specs[name]&.version&.to_s }, Gem.loaded_specs.key?("vernier")
      p StackProf::Report.new({ version: 1.2 }).data[:version]
    RUBY
    assert_equal [%([false, false, false]\nfalse\n["0.2.28", "1.12.0", nil]\nfalse\n1.2\n), ""], [run.out, run.err]
  end

  def test_verniers_tables_have_each_threads_stacks_and_states
    threads, elapsed, own = evaluate(<<~RUBY)
      require "rblens/vernier"
      waiter = Thread.new { sleep }.tap { |thread| thread.name = "waiter" }
      Thread.pass until waiter.stop?
      Vernier.start_profile(interval: 1e6 / 1010)
      second = (Vernier.start_profile rescue $!.message)
      alpha
      result = Vernier.stop_profile
      threads = result.threads.values.to_h do |thread|
        labels = thread[:samples].flat_map { |stack| result.stack(stack).frames.map(&:label) }
        [thread[:name], [labels.include?("Object#alpha"), thread[:sample_categories].last, thread[:weights].sum * 990e-6]]
      end
      keys = [Thread.current, *(waiter if RUBY_VERSION >= "3.1")].map(&:object_id)
      [threads, result.elapsed_seconds, [second, result.meta[:interval], keys - result.threads.keys]]
    RUBY
    assert_equal ["profile already started", 990, []], own
    assert_equal [true, false, 1], [threads["main"].first, *threads["waiter"].first(2)]
    timing { threads.each_value { |thread| assert_in_epsilon elapsed, thread.last, 0.2 } }
  end

  def test_a_timeout_passes_through_both_and_ends_their_profiles
    assert_equal [["late", false]] * 2, evaluate(<<~RUBY)
      %w[timeout rblens/stackprof rblens/vernier].each { |name| require name }
      [StackProf.method(:run), Vernier.method(:profile)].map do |run|
        Timeout.timeout(0.1) { run.call { sleep } }
      rescue Timeout::Error
        ["late", RbLens::Native.active?]
      end
    RUBY
  end
end
