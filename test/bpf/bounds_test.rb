# frozen_string_literal: true

require_relative "bpf_helper"

# Floods of ticks, switches, calls, threads and forks. The kernel's own statistics tell what the program took.
class BpfBoundsTest < RbLensTest
  include BpfHelper

  # The program goes one by one through the top frames whose locals are on the heap, even when the ring is full.
  # For these that takes longer than the shortest interval.
  SPIN = "def spin(n = 3000); binding; n.zero? ? (nil while true) : spin(n - 1); end"
  BUDGET = 1.0 / 8
  # Seconds in each run before a budget is read, at the emulator's 1 ns for an instruction. A return that is not wanted
  # takes 420 ns, and the others read the clock too.
  LOOKUPS = 5e-7
  BURST = 0.01 # of the second that is measured

  def setup
    needs_emulator
    super
    File.write("/proc/sys/kernel/bpf_stats_enabled", "1")
  end

  # The emulated system has Debian's kernel and its setting.
  def test_debian_needs_sys_admin_for_perf_events
    pid = start("ready; sleep").pid.to_s
    assert_operator File.read("/proc/sys/kernel/perf_event_paranoid").to_i, :>, 2
    assert_match(/^limited +eBPF .*needs CAP_SYS_ADMIN/,
                 run!("setpriv", "--bounding-set=-sys_admin", RBLENS, "doctor", "--pid", pid).out)
  end

  def test_ticks_that_outlast_the_interval_keep_to_one_budget
    target = start_on_one_cpu("#{SPIN}; ready; spin")
    whole = recording(target, "--mode", "cpu", "--interval", "250us") do |pid|
      assert_within_budgets 1, pid
    end
    assert_operator lost(whole, "throttled"), :>, 0
  end

  def test_switches_of_many_processes_keep_to_two_budgets
    target = start_on_one_cpu("#{SPIN}; 8.times { fork { spin } }; ready; loop { sleep 0.0001 }")
    whole = recording(target, "--subprocesses") do |pid|
      sleep 1.5
      assert_within_budgets 2, pid
    end
    assert_operator lost(whole, "throttled"), :>, 0
  end

  # Without the GVL, a thread that yields does little but switch.
  def test_threads_whose_switches_were_left_out_are_found_where_they_then_sleep
    File.write(scratch("yield.c"), <<~C)
      #include <sched.h>
      #include <time.h>
      void rb_define_global_function(const char *name, long (*function)(void), int arity);
      void *rb_thread_call_without_gvl(void *(*function)(void *), void *data, void *unblock, void *unblock_data);
      static void *work(void *data) {
          for (clock_t stop = clock() + 2 * CLOCKS_PER_SEC; clock() < stop;) for (int i = 0; i < 100; i++) sched_yield();
          return data;
      }
      static long flood(void) { return (long)rb_thread_call_without_gvl(work, 0, 0, 0); }
      void Init_yield(void) { rb_define_global_function("flood", flood, 0); }
    C
    run!("cc", "-shared", "-fPIC", "yield.c", "-o", "yield.so")
    target = start_on_one_cpu(<<~RUBY)
      require "./yield"; def nap; sleep; end; ready; gets
      4.times { Thread.new { flood; nap } }; puts; sleep 2; settle; puts; sleep
    RUBY
    whole = recording(target) do |pid|
      target.ask
      assert_within_budgets 2, pid
      target.io.gets
      sleep 1
    end
    assert_operator lost(whole, "throttled"), :>, 0
    assert_in_delta 4 * 1.1, total(whole, "Object#nap"), 0.8
  end

  def test_calls_keep_to_two_budgets_after_a_burst_and_all_are_counted
    target = start_on_one_cpu(<<~RUBY)
      io = File.open(File::NULL, "w"); count = 0; stop = false; trap(:USR1) { stop = true }; ready; gets
      count += io.syswrite("x") until stop
      puts count; sleep
    RUBY
    count = nil
    whole = recording(target, "--syscall", "write") do |pid|
      target.io.puts
      sleep 6
      assert_within_budgets 2, pid
      Process.kill(:USR1, target.pid)
      count = Integer(target.io.gets)
    end
    assert_includes (count + 1)..(count + 2), whole["samples"]["expected"], "with puts, and perhaps the signal's write"
    assert_operator lost(whole, "throttled"), :>, 0
  end

  def test_calls_that_find_the_ring_full_are_still_counted
    target = start("io = File.open(File::NULL, 'w'); ready; gets; 100_000.times { io.syswrite 'x' }; puts; sleep")
    while_attached(target.pid, "--syscall", "write") do |pid|
      with_stopped(pid) { target.ask }
      Process.kill(:INT, pid)
    end
    whole = report("out.rbl")
    assert_whole whole
    assert_equal 100_001, whole["samples"]["expected"]
    assert_operator lost(whole, "ring_full"), :>, 40_000
  end

  # The bound is for each run of the program, since Ruby 2.7 switches three times as often as 4.0.
  def test_a_thousand_threads_are_found_without_long_searches
    target = start_on_one_cpu(<<~RUBY)
      def first; sleep; end; def second; sleep; end
      threads = Array.new(1000) { Thread.new { first; second } }; settle; ready; gets
      threads.each(&:wakeup); settle; puts; sleep
    RUBY
    whole = recording(target, "--interval", "100ms") do |pid|
      target.ask
      seconds, runs = usage(pid)
      assert_operator seconds / runs, :<, 2.5e-5
      sleep 1
    end
    assert_operator lost(whole, "throttled") + lost(whole, "ring_full"), :<, 10, "a thousandth of the ticks"
    assert_operator total(whole, "Object#second"), :>, 900
  end

  def test_threads_and_forks_that_come_and_go_leave_no_memory_behind
    target = start(<<~RUBY)
      ready
      while gets
        200.times { Array.new(10) { Thread.new { Thread.pass } }.each(&:join) }
        20.times { Process.wait(fork { Thread.new { burn 0.02 }.join; exit! }) }
        puts
      end
    RUBY
    recording(target, "--subprocesses", "--interval", "250us") do |pid|
      before, after = [1, 3].map { |rounds| rounds.times { target.ask } && footprint(pid) }
      # rblens has two for each native thread of its last count, and how many Ruby has cached varies.
      assert_operator after[:descriptors] - before[:descriptors], :<=, 20
      %i[kernel own].each { |kind| assert_operator after[kind] - before[kind], :<, 2048, "#{kind} KB" }
    end
  end

  private

  def start_on_one_cpu(source)
    start(source, ruby: ["taskset", "-c", "1", target_ruby])
  end

  # The seconds that rblens's programs have run, and how often.
  def usage(pid)
    text = run_command("cat", *Dir["/proc/#{pid}/fdinfo/*"]).out
    nanoseconds, runs = %w[run_time_ns run_cnt].map { |key| text.scan(/^#{key}:\s+(\d+)/).flatten.sum(&:to_f) }
    [nanoseconds / 1e9, runs]
  end

  # The emulator's CPUs share one clock, so whatever rblens did on the other would be timed as part of the program.
  def rates(pid)
    sleep 0.3
    with_stopped(pid) do
      began = Time.now
      before = usage(pid)
      sleep 1
      usage(pid).zip(before).map { |last, first| (last - first) / (Time.now - began) }
    end
  end

  def assert_within_budgets(count, pid)
    share, rate = rates(pid)
    puts "the program took #{(100 * share).round(1)}% of a CPU, in #{rate.round} runs a second"
    assert_operator share, :>, BUDGET / 2, "the flood is too weak to show anything"
    assert_operator share, :<, (count * BUDGET) + BURST + (rate * LOOKUPS)
  end

  # Ruby keeps a native thread for three seconds after its own has ended.
  def footprint(pid)
    sleep 4
    { descriptors: Dir.children("/proc/#{pid}/fd").size,
      own: File.read("/proc/#{pid}/status")[/RssAnon:\s+(\d+)/, 1].to_i,
      kernel: File.read("/proc/meminfo")[/SUnreclaim:\s+(\d+)/, 1].to_i }
  end
end
