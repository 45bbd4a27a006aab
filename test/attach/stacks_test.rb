# frozen_string_literal: true

require "set"
require_relative "../support/lock_programs"
require_relative "../support/skipped_lines"
require_relative "attach_helper"
require_relative "jit_line_tests"
require_relative "../support/truth_checks"

# What is read from another process: names, lines, threads and states. This runs against every Ruby.
class AttachStacksTest < RbLensTest
  include SkippedLines
  include TruthChecks
  include AttachHelper
  include JitLineTests
  include LockPrograms

  # Each thread blocks in a different kind of frame.
  PARKED = <<~RUBY
    module Shop
      module Till; def ring; yield; end; end
      class Cart
        include Till
        def total(items)
          items.each do |item|
            ring { sleep }
          end
        end
        def self.build
          Integer("x")
        rescue ArgumentError
          Queue.new.pop
        end
        define_method(:made) { IO.pipe.then_read }
      end
    end
    class Array; def then_read; @kept = self; first.read(1); end; end
    thread("method") { Shop::Cart.new.total([1]) }
    thread("singleton") { Shop::Cart.build }
    thread("defined") { Shop::Cart.new.made }
    thread("anonymous") { Class.new { def nap; sleep; end }.new.nap }
    thread("class") { eval("class Größe\\n  sleep\\nend", TOPLEVEL_BINDING, "größe.rb", 40) }
    thread("fiber") { Fiber.new { sleep }.resume }
    settle
  RUBY

  EXPECTED = {
    "method" => [["Kernel#sleep", nil], ["block (2 levels) in Shop::Cart#total", 7], ["Shop::Till#ring", 2],
                 ["block in Shop::Cart#total", 7], ["Array#each", nil], ["Shop::Cart#total", 6],
                 ["block in <main>", 19]],
    "defined" => [["IO#read", nil], ["Array#then_read", 18], ["Shop::Cart#made", 15], ["block in <main>", 21]],
    "anonymous" => [["Kernel#sleep", nil], ["nap", 22], ["block in <main>", 22]],
    "fiber" => [["Kernel#sleep", nil], ["block (2 levels) in <main>", 24]]
  }.freeze

  %w[Mutex Monitor].each do |lock|
    define_method(:"test_the_holder_of_a_#{lock.downcase}_is_named") do
      pid = start("#{hung_feeds(lock)}ready; sleep").pid
      threads = snapshot("--pid", pid)
      assert_equal({ "waiter" => threads["holder"]["tid"] },
                   threads.transform_values { |thread| thread.dig("lock_holder", "tid") }.select { |_, tid| tid })
      assert_hung_holder attach(pid, duration: "300ms")
      timing { assert_only_the_pool_is_idle "out.rbl" }
    end
  end

  def test_a_line_that_is_jumped_over_has_no_time
    assert_skipped_lines_have_no_time
  end

  def test_a_snapshot_has_qualified_names_and_current_lines
    threads = snapshot("--pid", start("#{PARKED}ready; sleep").pid)
    EXPECTED.each { |name, frames| assert_equal frames, places(threads.fetch(name)), name }
    assert_equal ["Shop::Cart.build", 13], places(threads["singleton"])[-2]
    assert_equal [{ "name" => "Kernel#sleep", "file" => nil, "line" => nil, "kind" => "cfunc" },
                  { "name" => "<class:Größe>", "file" => "größe.rb", "line" => 41, "kind" => "ruby" }],
                 threads["class"]["frames"].first(2)
  end

  def test_names_and_lines_equal_the_in_process_engines
    skip "the in-process engine needs Ruby 2.7" unless since?("2.7")
    file = program("#{PARKED}def work\n  i = 0\n  i += 1 while i < 50_000\nend\nstop = Time.now + 1\n" \
                   "[1].each { work while Time.now < stop }")
    inside, outside = ["inproc", engine].map { |name| lasting(record("--engine", name, file: file).report) }
    assert_equal inside, outside
    assert_operator inside.size, :>, 20
  end

  def test_a_thread_without_a_name_shows_where_it_was_made
    file = program("other = Thread.new do\n  sleep 0.3\nend\nputs other.inspect[%r{/\\S+:\\d+}]\nother.join")
    recorded = record(file: file)
    assert_equal([nil, recorded.out.chomp], recorded.report["threads"].map { |thread| thread["place"] })
  end

  def test_a_core_file_reads_like_the_process
    target = start("#{PARKED}ready; sleep")
    wait_until("it to sleep") { target.states.uniq == ["S"] }
    assert_equal snapshot("--pid", target.pid), snapshot("--core", dump_core(target))
  end

  def test_every_state_is_reported_and_tids_are_the_systems
    target = start(<<~RUBY)
      thread("sleeper") { sleep }
      thread("reader") { File.open("/dev/urandom") { |file| loop { file.sysread(100 << 20, @bytes ||= +"") } } }
      thread("rival") { burn }
      ready
      burn
    RUBY
    seen = wait_until("each state") do
      threads = snapshot("--pid", target.pid)
      states = threads.transform_values { |thread| thread["state"] }
      threads if states.values_at("sleeper", "reader", "main", "rival") == %w[idle native running waiting]
    end
    assert_equal [target.pid] * 2, seen["main"].values_at("pid", "tid")
    # Ruby passes a thread's name to the OS.
    %w[sleeper reader rival].each do |name|
      assert_equal "#{name}\n", File.read("/proc/#{target.pid}/task/#{seen[name]["tid"]}/comm")
    end
  end

  def test_a_forked_child_has_its_own_tid
    target = start("fork { thread('other') { sleep }; settle; ready; gets; puts $$; burn }; sleep")
    child = Integer(target.ask)
    threads = snapshot("--pid", child)
    assert_equal [child, %w[main other]], [threads["main"]["tid"], threads.keys]
  end

  def test_threads_that_come_and_go_are_recorded_under_their_last_names
    recorded = record("--interval", "2ms", code: <<~RUBY)
      #{PRELUDE}def early; burn 0.15; end; def late; burn 0.15; end
      Thread.new { early; Thread.current.name = "first"; sleep 0.05 }.join
      thread("second") { late }.join
      sleep 0.05
    RUBY
    assert_equal(%w[main first second], recorded.report["threads"].map { |thread| thread["name"] })
    { "first" => %w[early late], "second" => %w[late early] }.each do |name, (own, other)|
      part = report(recorded.path, "--thread", name)
      assert_equal 0, total(part, "Object##{other}")
      timing { assert_operator total(part, "Object##{own}"), :>, 0.05 }
    end
  end

  def test_a_deep_stack_is_whole_and_one_past_the_cap_is_cut_in_the_middle
    source = "def down(n); n.zero? ? sleep : down(n - 1) end\n" \
             "[10_000, 20_000].each { |n| thread(n.to_s) { down(n) } }; settle; ready; sleep"
    threads = snapshot("--pid", start(source, env: { "RUBY_THREAD_VM_STACK_SIZE" => (8 << 20).to_s }).pid)
    assert_equal 10_001, names_of(threads["10000"]).count("Object#down")
    assert_equal ["Kernel#sleep", "(truncated)", "block (2 levels) in <main>"],
                 names_of(threads["20000"]) - ["Object#down"]
  end

  def test_collections_have_frames_and_a_state
    target = start("kept = Array.new(100_000) { [] }; ready; loop { kept.map { 'x' * 999 }.clear; GC.start }")
    whole = attach(target.pid, "--interval", "1ms")
    timing { assert_operator thread_named(whole, "main")["states"]["gc"], :>, whole["duration"] * 0.1 }
    %w[(marking) (sweeping)].each { |phase| assert_operator total(whole, phase), :>, 0 }
  end

  def test_fibers_that_take_over_freed_addresses_are_counted_apart
    report = record("--interval", "1ms", code: <<~RUBY).report
      40.times { |n| Fiber.new { stop = Time.now + 0.02; nil while Time.now < stop }.resume; GC.start if n % 5 == 4 }
    RUBY
    assert_operator thread_named(report, "main")["fibers"], :<=, 40
    timing { assert_operator thread_named(report, "main")["fibers"], :>=, 30 }
  end

  def test_ractors_are_told_apart
    skip "Ractors came with Ruby 3.0" unless since?("3.0")
    target = start("Warning[:experimental] = false; Ractor.new { Thread.current.name = 'apart'; burn }; ready; burn")
    threads = wait_until("the Ractor") { snapshot("--pid", target.pid).then { |all| all if all["apart"] } }
    assert_equal([["running", 1], ["running", 2]], threads.values.map { |thread| thread.values_at("state", "ractor") })
  end

  def test_no_stack_is_impossible
    assert_only_real_calls call_graph
  end

  def test_nor_without_pauses_and_what_was_torn_is_counted
    recorded = assert_only_real_calls_and_some_torn(12) { call_graph("--engine", "attach", "--nonblocking") }
    assert_match(/No thread was paused/, rblens!("report", recorded.path).out)
  end

  def test_a_stripped_ruby_that_was_deleted_or_replaced_is_read
    target = start("def nap; ready; sleep; end; nap", ruby: stripped_ruby)
    File.delete(scratch("ruby/bin/ruby"))
    library = File.read("/proc/#{target.pid}/maps")[%r{/\S+libruby\S+}]
    File.delete(library)
    FileUtils.cp(RBLENS, library)
    assert_includes names_of(snapshot("--pid", target.pid)["main"]), "Object#nap"
  end

  def test_a_ruby_in_other_namespaces_is_read_with_our_tids
    needs_root
    copy_of_ruby
    script = "mount --move ruby hidden && LD_LIBRARY_PATH=hidden/lib exec hidden/bin/ruby \"$0\""
    FileUtils.mkdir(scratch("hidden"))
    prefix = %W[unshare --pid --fork --mount-proc sh -c #{"mount --bind ruby ruby && #{script}"}]
    target = start("thread('other') { burn }; ready; sleep", ruby: prefix)
    pid = Integer(File.read("/proc/#{target.pid}/task/#{target.pid}/children"))
    whole = attach(pid)
    assert_equal pid, thread_named(whole, "main")["tid"]
    assert_equal "other\n", File.read("/proc/#{pid}/task/#{thread_named(whole, "other")["tid"]}/comm")
    timing { assert_operator total(whole, "Object#burn"), :>, 0.2 }
  end

  private

  def places(thread)
    thread["frames"].map { |frame| frame.values_at("name", "line") }
  end

  def lasting(whole)
    whole["functions"].select { |function| function["total"] > 0.5 }.to_set do |function|
      [*function.values_at("name", "file", "line", "kind"), function["lines"].select { |_, time| time > 0.5 }.keys]
    end
  end

  def call_graph(*options)
    record("--interval", shortest_interval, *options, file: File.join(WORKLOADS, "call_graph.rb"),
                                                      env: { "WORKLOAD_SECONDS" => "1.5" })
  end
end
