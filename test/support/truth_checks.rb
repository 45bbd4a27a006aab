# frozen_string_literal: true

require_relative "engine_helper"

# The programs in test/workloads time their own parts, and a profile must agree with them. The test gives TOLERANCE,
# in points of share, and its `setting` for TRUTH_LOG, a file that gets each run's worst error.
module TruthChecks
  include EngineHelper

  TIMED = %w[split blocking long_c_call no_gvl gc deep idle_threads gvl].freeze
  SECONDS = { "WORKLOAD_SECONDS" => "2.5" }.freeze

  private

  def assert_true_profile(recorded, workload, mode)
    assert_true_shares(recorded, mode)
    return unless mode == "wall"

    assert_states_fill_lifetimes(recorded.report)
    send("check_#{workload}", recorded) if respond_to?("check_#{workload}", true)
  end

  def shares(seconds)
    sum = seconds.values.sum
    seconds.transform_values { |part| 100 * part / sum }
  end

  def assert_true_shares(recorded, mode)
    truth = JSON.parse(recorded.out).fetch(mode)
    found = truth.to_h { |function, _| [function, total(recorded.report, function)] }
    worst = shares(truth).map { |function, share| (share - shares(found)[function]).abs }.max
    File.write(ENV["TRUTH_LOG"], "#{setting} #{name} #{worst.round(2)}\n", mode: "a") if ENV["TRUTH_LOG"]
    timing do
      assert_operator worst, :<=, self.class::TOLERANCE, "the program measured #{truth}; the profile has #{found}"
      assert_in_epsilon truth.values.sum, found.values.sum, 0.1, "the weights are not seconds"
    end
    # Threads' wall times overlap, and their CPU times add up.
    least = mode == "cpu" ? truth.values.sum : SECONDS.values.first.to_f
    # From outside, the first moments can pass before the program is found.
    assert_ticks_add_up recorded.report, least: least * (engine == "inproc" ? 1 : 0.9), most: recorded.took[mode]
  end

  def assert_states_fill_lifetimes(report)
    report["threads"].each do |thread|
      timing { assert_in_epsilon thread["end"] - thread["start"], thread["states"].values.sum, 0.01, thread["name"] }
    end
    timing { assert_in_epsilon report["duration"], thread_named(report, "main")["states"].values.sum, 0.01 }
  end

  # The share of the weight under `name` that the block picks by its stack.
  def share_under(recorded, name)
    under = stacks(recorded.path).select { |names, _| names.include?(name) }
    under.sum { |names, weight| yield(names) ? weight : 0 } / under.values.sum
  end

  def check_blocking(recorded)
    truth = JSON.parse(recorded.out).fetch("wall")
    asleep = thread_named(recorded.report, "main")["states"].values_at("idle", "waiting").sum
    timing do
      assert_in_epsilon truth["Blocking#nap"] + truth["Blocking#poll"], asleep, 0.05
      assert_operator share_under(recorded, "Blocking#nap") { |names| names.last == "Kernel#sleep" }, :>, 0.98
    end
  end

  def check_long_c_call(recorded)
    timing { assert_operator share_under(recorded, "LongCall#sort") { |names| names.include?("Array#sort") }, :>, 0.98 }
  end

  def check_no_gvl(recorded)
    native = thread_named(recorded.report, "compressor")["states"]["native"]
    timing { assert_in_epsilon JSON.parse(recorded.out).dig("cpu", "NoGvl#compress"), native, 0.1 }
  end

  def check_gc(recorded)
    collecting = share_under(recorded, "Collector#collect") { |names| names[-2] == "(garbage collection)" }
    timing { assert_operator collecting, :>, 0.95 }
    %w[(marking) (sweeping)].each { |phase| assert_operator total(recorded.report, phase), :>, 0 }
    assert_in_epsilon total(recorded.report, "(garbage collection)"),
                      thread_named(recorded.report, "main")["states"]["gc"], 0.01
  end

  def check_deep(recorded)
    depth = JSON.parse(recorded.out).fetch("depth")
    assert_equal 1, share_under(recorded, "Deep#bottom") { |names| names.count("Deep#descend") == depth + 1 }
  end

  def check_idle_threads(recorded)
    count = JSON.parse(recorded.out).fetch("idle_threads")
    assert_equal count + 1, recorded.report["threads"].size
    timing { assert_operator total(recorded.report, "Pool#wait"), :>, count * 2.4 }
  end

  def check_gvl(recorded)
    truth = JSON.parse(recorded.out).fetch("gvl")
    blame = recorded.report["gvl"].find { |row| row["waiter"] == truth["waiter"] }
    assert_equal truth.values_at("holder", "function"), blame.values_at("holder", "function")
    timing { assert_in_epsilon truth["seconds"], blame["seconds"], 0.1 }
  end

  def needs_zjit
    skip "this Ruby has no ZJIT" unless run_command(target_ruby, "-e", "RubyVM::ZJIT.enable").status.success?
  end

  # The call graph, in a program that turns ZJIT on once it is being recorded.
  def call_graph_with_zjit(*options)
    needs_zjit
    call_graph_after("sleep 0.1; RubyVM::ZJIT.enable", *options)
  end

  # The call graph, while the GCs that free and move its methods are another Ractor's.
  def call_graph_beside_a_ractor(*options)
    local_gcs = run_command(target_ruby, "-e", "exit((RUBY_VERSION.split('.').map(&:to_i) <=> [4, 1]) >= 0)")
    skip "before Ruby 4.1 all Ractors share one GC" unless local_gcs.status.success?
    call_graph_after("Ractor.new { 0.step { |n| sleep 0.02; n % 5 == 0 ? GC.compact : GC.start } }", *options)
  end

  def call_graph_after(code, *options)
    record("--interval", shortest_interval, *options,
           env: { "WORKLOAD_SECONDS" => "1.5" }, code: "#{code}; load #{File.join(WORKLOADS, "call_graph.rb").dump}")
  end

  def assert_only_real_calls(recorded)
    assert_operator checked_methods(recorded).size, :>=, 10
  end

  # Without a pause, a tiny method is seen only if the thread stalls in it, and a read is torn only if it does not. So
  # this records until the runs together have shown both, and returns the last. No run may have an impossible stack.
  def assert_only_real_calls_and_some_torn(most)
    seen = []
    torn = 0
    last = nil
    most.times do
      seen |= checked_methods(last = yield)
      torn += last.report["samples"]["lost"].fetch("torn", 0)
      break if seen.size >= 10 && torn.positive?
    end
    assert_operator seen.size, :>=, 10
    assert_operator torn, :>, 0
    last
  end

  # Fails on an impossible stack, and returns the graph's methods that the stacks have.
  def checked_methods(recorded)
    calls = JSON.parse(recorded.out).fetch("calls")
    chains = stacks(recorded.path).keys.map { |names| names.drop_while { |name| !calls.key?(name) } }.reject(&:empty?)
    impossible = chains.reject do |chain|
      own = chain.select { |name| calls.key?(name) }
      %w[Graph#a Graph#p].include?(own.first) && chain.first(own.size) == own &&
        own.each_cons(2).all? { |caller, callee| calls[caller].include?(callee) }
    end
    assert_empty impossible
    chains.flatten.uniq & calls.keys
  end
end
