# frozen_string_literal: true

require_relative "bpf_helper"

# What the kernel's copies show: whole stacks, and threads in each state. This runs against every Ruby.
class BpfStacksTest < RbLensTest
  include BpfHelper

  def test_five_thousand_frames_and_a_name_of_a_thousand_bytes_are_whole
    name = "m" * 1000
    code = "#{PRELUDE}def #{name}(n); n.zero? ? burn(0.3) : #{name}(n - 1); end; #{name}(4999)"
    recorded = record("--interval", "2ms", code: code)
    deep = stacks(recorded.path).select { |names, _| names.include?("Object#burn") }
    assert_equal [5000], deep.keys.map { |names| names.count("Object##{name}") }.uniq
    timing { assert_operator deep.values.sum, :>, 0.2 }
  end

  def test_threads_that_slept_before_we_came_are_read_and_nothing_is_stopped
    target = start("def nap; sleep; end; 3.times { |n| thread(\"t\#{n}\") { nap } }; settle; ready; gets")
    wait_until("it to sleep") { target.states.uniq == ["S"] }
    switches = -> { File.read("/proc/#{target.pid}/status")[/^voluntary.*/] }
    before = switches.call
    whole = attach(target.pid, duration: "300ms")
    timing do
      assert_in_delta 0.9, total(whole, "Object#nap"), 0.05
      assert_in_delta 0.3, total(whole, "Kernel#gets"), 0.03
    end
    assert_equal before, switches.call
  end

  def test_a_thread_that_another_wakes_is_waiting_until_it_runs
    skip "Ruby 2.5 keeps no queue of those that wait" unless since?("2.6")
    recorded = record("--interval", "1ms", code: <<~RUBY)
      #{PRELUDE}queue = Queue.new
      thread("consumer") { loop { queue.pop } }
      settle
      8.times { queue << 1; burn 0.05; sleep 0.02 }
    RUBY
    states = thread_named(recorded.report, "consumer")["states"]
    timing { assert_in_delta 0.4, states["waiting"], 0.1 }
    assert_equal %w[consumer main], recorded.report["gvl"].first.values_at("waiter", "holder")
  end

  def test_m_n_threads_each_have_their_own_stacks
    skip "M:N threads came with Ruby 3.3" unless since?("3.3")
    recorded = record("--interval", "1ms", env: { "RUBY_MN_THREADS" => "1" }, code: <<~RUBY)
      #{PRELUDE}def one; burn 0.3; sleep 0.3; end; def two; sleep 0.3; burn 0.3; end
      [thread("one") { one }, thread("two") { two }].each(&:join)
      #{SKIP_TEARDOWN}
    RUBY
    { "one" => "two", "two" => "one" }.each do |own, other|
      part = report(recorded.path, "--thread", own)
      assert_equal 0, total(part, "Object##{other}")
      timing do
        assert_operator total(part, "Object#burn"), :>, 0.2
        assert_operator total(part, "Kernel#sleep"), :>, 0.15
      end
    end
  end

  def test_ractors_each_have_their_own
    skip "Ractors came with Ruby 3.0" unless since?("3.0")
    target = start("Warning[:experimental] = false; def apart; burn; end; Ractor.new { apart }; sleep 0.1; ready; burn")
    whole = attach(target.pid)
    assert_equal [1, 2], whole["threads"].map { |thread| thread["ractor"] }.sort
    timing { assert_in_delta 0.4, total(whole, "Object#apart"), 0.1 }
  end
end
