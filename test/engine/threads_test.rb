# frozen_string_literal: true

require_relative "../support/engine_helper"

# Threads, fibers and Ractors are told apart, under each scheduler.
class ThreadsTest < RbLensTest
  include EngineHelper

  SPIN = <<~RUBY
    def spin(seconds)
      stop = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) + seconds
      1000.times { |n| n * n } while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < stop
    end
    def left; spin(0.15); end
    def right; spin(0.15); end
  RUBY

  def test_a_thread_without_a_name_shows_where_it_was_made
    recorded = record(code: SPIN + <<~RUBY)
      def mail
        Thread.new do
          Fiber.new { left }.resume
          right
        end
      end
      puts mail.join.inspect[/ (\\S+:\\d+) /, 1]
      Thread.new { Thread.current.name = "named"; left }.join
    RUBY
    assert_equal([["main", nil], ["thread-2", recorded.out.chomp], ["named", nil]],
                 recorded.report["threads"].map { |thread| thread.values_at("name", "place") })
    [%w[report], *%w[speedscope markdown].map { |format| ["export", "--format", format] }].each do |command|
      assert_includes rblens!(*command, recorded.path, "--thread", "thread-2").out, "thread-2 (program.rb:8)"
    end
    rblens!("export", recorded.path, "-o", scratch("again.json"), "--format", "speedscope")
    assert_operator total(report(scratch("again.json"), "--thread", "thread-2"), "Object#right"), :>, 0
  end

  %w[signal thread].each do |scheduler|
    define_method("test_threads_keep_their_own_stacks_and_last_names_with_#{scheduler}") do
      recorded = record("--scheduler", scheduler, code: SPIN + <<~RUBY)
        first = Thread.new { Thread.current.name = "first"; left; left; Thread.current.name = "lefty"; sleep 0.01 }
        Thread.pass until first.name
        [first, Thread.new { right }].each(&:join)
      RUBY
      assert_equal(%w[lefty main thread-3], recorded.report["threads"].map { |thread| thread["name"] }.sort)
      assert_equal scheduler, recorded.report["scheduler"]
      assert_own_work recorded, "lefty" => "Object#left", "thread-3" => "Object#right"
      assert_operator thread_named(recorded.report, "lefty")["states"]["waiting"], :>, 0
    end

    define_method("test_ractors_run_side_by_side_with_#{scheduler}") do
      skip "Ruby #{RUBY_VERSION} has no Ractors" unless defined?(Ractor)
      recorded = record("--scheduler", scheduler, "--mode", "cpu", code: SPIN + <<~RUBY)
        Warning[:experimental] = false
        other = Ractor.new { Thread.current.name = "other"; right; sleep 0.01 }
        left
        other.respond_to?(:value) ? other.value : other.take
      RUBY
      assert_equal([1, 2], %w[main other].map { |name| thread_named(recorded.report, name)["ractor"] })
      assert_own_work recorded, "main" => "Object#left", "other" => "Object#right"
    end
  end

  # A new thread marks itself as the VM's running thread before it has the GVL.
  def test_a_running_thread_keeps_its_stack_while_others_are_born
    recorded = record("--scheduler", "thread", "--mode", "cpu", code: SPIN + <<~RUBY)
      def bear; Thread.new {}; spin(0.03); end
      10.times { bear; sleep 0.001 }
    RUBY
    timing { assert_operator total(recorded.report, "Object#bear"), :>, 0.25 }
  end

  # Without a signal, the sampler thread reads the stack of a long C call.
  def test_a_long_c_call_does_not_cut_short_the_wait_that_follows_it
    recorded = record("--scheduler", "thread", "--interval", "250us", code: <<~RUBY)
      def nap; sleep 0.02; end
      text = ("a" * 50_000_000).force_encoding("BINARY")
      15.times { text.each_line("ab") { nap } }
    RUBY
    asleep = stacks(recorded.path, "--state", "idle")
    timing { assert_operator asleep.sum { |names, weight| names.include?("Object#nap") ? weight : 0 }, :>, 0.25 }
  end

  def test_each_fiber_has_its_own_stack
    recorded = record(code: "#{SPIN}[Fiber.new { left }, Fiber.new { right }].each(&:resume)")
    assert_equal 2, thread_named(recorded.report, "main")["fibers"]
    in_fibers = stacks(recorded.path).keys.select { |names| names.include?("Object#spin") }
    assert_equal [["block in <main>", "Object#left"], ["block in <main>", "Object#right"]],
                 in_fibers.map { |names| names.first(2) }.uniq.sort
  end

  def test_fibers_that_take_over_freed_addresses_are_counted_apart
    recorded = record("--interval", "250us", code: SPIN + <<~RUBY)
      outer = Fiber.new { loop { spin(0.01); Fiber.yield } }
      60.times { |n| Fiber.new { spin(0.01) }.resume; (outer.resume; GC.start) if n % 5 == 0 }
    RUBY
    assert_operator thread_named(recorded.report, "main")["fibers"], :<=, 61
    timing { assert_operator thread_named(recorded.report, "main")["fibers"], :>=, 58 }
  end

  def test_jobs_that_wait_at_one_place_each_get_their_time
    recorded = record(ruby: ["-I#{BUILD}/lib"], code: <<~RUBY)
      require "rblens"
      20.times { |n| before = Time.now; RbLens.label(job: n) { sleep 0.03 }; puts Time.now - before }
    RUBY
    jobs = recorded.report["labels"]["job"]
    assert_equal (0...20).map(&:to_s).sort, jobs.keys.sort
    timing { recorded.out.split.each_with_index { |truth, n| assert_in_delta Float(truth), jobs[n.to_s], 0.01 } }
  end

  def test_thousands_of_threads_that_keep_waking_are_all_accounted_for
    report = record(env: { "RUBY_THREAD_VM_STACK_SIZE" => "131072", "MALLOC_ARENA_MAX" => "2" }, code: <<~RUBY).report
      def nap; 10.times { sleep 0.1 }; end
      gate = Queue.new
      threads = Array.new(2000) { Thread.new { gate.pop; nap } }
      2000.times { gate << true }
      threads.each(&:join)
    RUBY
    assert_equal 2001, report["threads"].size
    timing { assert_operator total(report, "Object#nap"), :>, 1700 }
  end

  def test_m_n_threads_keep_their_own_stacks
    skip "M:N threads need Ruby 3.3" if Gem::Version.new(RUBY_VERSION) < Gem::Version.new("3.3")
    recorded = record("--mode", "cpu", env: { "RUBY_MN_THREADS" => "1" }, code: SPIN + <<~RUBY)
      def step; spin(0.005); sleep 0.001; end
      def left; 30.times { step }; end
      def right; 30.times { step }; end
      %w[left right].map { |name| Thread.new { Thread.current.name = name; send(name) } }.each(&:join)
      #{SKIP_TEARDOWN}
    RUBY
    assert_own_work recorded, "left" => "Object#left", "right" => "Object#right"
  end

  # Two sleeps at the same depth, with next to no running between them.
  def test_a_thread_that_moves_between_sleeps_is_seen_to_move
    report = record(code: <<~RUBY).report
      def nap(seconds); sleep seconds; end
      def short; nap(0.01); end
      def long; nap(0.03); end
      10.times { short; long }
    RUBY
    timing { assert_in_delta 0.75, total(report, "Object#long") / total(report, "Object#nap"), 0.1 }
  end

  def test_a_thread_that_is_woken_by_an_interrupt_is_sampled_as_it_runs_on
    report = record(code: SPIN + <<~RUBY).report
      worker = Thread.new do
        Thread.current.name = "worker"
        Thread.handle_interrupt(IOError => :on_blocking) { Thread.current.raise(IOError); Queue.new.pop }
      rescue IOError
        left
      end
      worker.join
    RUBY
    timing do
      assert_operator total(report, "Object#left"), :>, 0.13
      assert_operator thread_named(report, "worker")["states"]["running"], :>, 0.13
    end
  end

  %w[signal thread].each do |scheduler|
    define_method("test_no_message_between_ractors_is_lost_or_repeated_with_#{scheduler}") do
      skip "Ruby #{RUBY_VERSION} has no Ractor.yield" unless defined?(Ractor) && Ractor.respond_to?(:yield)
      recorded = record("--scheduler", scheduler, "--interval", "50us", code: <<~RUBY)
        sender = Ractor.new { 1.upto(30_000) { |n| Ractor.yield(n, move: false); rand(200).times {} } }
        p 1.upto(30_000).find { |n| (n.odd? ? sender.take : Ractor.select(sender).last) != n }
      RUBY
      assert_equal "nil\n", recorded.out
    end
  end

  private

  def assert_own_work(recorded, work)
    work.each do |thread, function|
      own = report(recorded.path, "--thread", thread)
      timing { assert_operator total(own, function), :>, 0.11, "#{function} is missing from #{thread}" }
      (work.values - [function]).each { |other| assert_equal 0, total(own, other) }
    end
  end
end
