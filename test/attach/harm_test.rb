# frozen_string_literal: true

require "fcntl"
require_relative "attach_helper"

# The target is unharmed, whatever happens to rblens. KILLS says how often rblens is killed.
class AttachHarmTest < RbLensTest
  include AttachHelper

  KILLS = Integer(ENV.fetch("KILLS", "60"))
  # A real-time signal: these queue, so each that is sent must arrive.
  QUEUED = 40
  COUNTING = "n = 0; trap(#{QUEUED}) { n += 1 }; thread('clerk') { puts n while gets }; ready; burn"

  def test_killing_rblens_at_any_moment_leaves_the_target_running_with_all_its_signals
    target = start(COUNTING)
    random = Random.new(1)
    sent = KILLS.times.sum do
      pid = spawn(*recorder(target), "--interval", "50us", "-o", "-", out: File::NULL)
      send_signals(target, 0.004 + random.rand(0.02)).tap do
        Process.kill(:KILL, pid)
        assert_equal 9, Process.wait2(pid).last.termsig
        assert_empty target.states & %w[T t]
      end
    end
    assert_counted sent, target
  end

  def test_every_signal_arrives
    target = start(COUNTING)
    sent = 0
    while_attached(target.pid, "--interval", "50us") do |pid|
      sent = send_signals(target, 0.5)
      Process.kill(:INT, pid)
    end
    assert_counted sent, target
    assert_operator report("out.rbl")["samples"]["recorded"], :>, 500
  end

  def test_a_stopped_target_is_read_and_stays_stopped
    target = start("ready; burn")
    wait_until("it to work") { names_of(snapshot("--pid", target.pid)["main"]).include?("Object#burn") }
    stop(target)
    before = target.ticks
    timing { assert_operator total(attach(target.pid), "Object#burn"), :>, 0.3 }
    assert_includes names_of(snapshot("--pid", target.pid)["main"]), "Object#burn"
    assert_equal [["T"], before], [target.states.uniq, target.ticks]
  end

  def test_a_target_can_be_stopped_and_continued_meanwhile
    target = start("ready; burn")
    while_attached(target.pid, "--interval", "50us") do |pid|
      30.times do
        stop(target)
        sleep 0.005
        assert_equal ["T"], target.states.uniq
        Process.kill(:CONT, target.pid)
        wait_until("it to go on") { target.states.include?("R") }
        sleep 0.002
      end
      stop(target)
      Process.kill(:KILL, pid)
    end
    assert_equal ["T"], target.states.uniq
  end

  def test_suspending_rblens_never_leaves_the_target_paused
    target = start("ready; burn")
    tool = background(*recorder(target), "--interval", "50us", "-o", "out.rbl")
    wait_until("the recording") { File.size?(scratch("out.rbl")) }
    20.times do
      stop(tool, :TSTP)
      assert_empty target.states & %w[T t]
      Process.kill(:CONT, tool.pid)
      sleep 0.01
    end
  end

  # At this interval the target is paused about half of the time.
  def test_stopping_rblens_never_leaves_the_target_paused
    target = start("ready; burn")
    tool = background(*recorder(target), "--interval", "50us", "-o", "out.rbl")
    wait_until("the recording") { File.size?(scratch("out.rbl")) }
    30.times do
      Process.kill(:STOP, tool.pid)
      wait_until("rblens alone to be stopped") { tool.states.uniq == ["T"] && !target.states.include?("t") }
      Process.kill(:CONT, tool.pid)
      sleep 0.01
    end
    Process.kill(:INT, tool.pid)
    assert_equal "", Timeout.timeout(20) { tool.io.read }
    assert_whole report("out.rbl")
  end

  def test_an_output_that_nobody_reads_does_not_hold_the_target
    target = start("thread('clerk') { puts 'here' while gets }; ready; burn")
    reader, writer = IO.pipe
    nil while writer.write_nonblock("x" * 4096, exception: false).is_a?(Integer)
    tool = background("sh", "-c", "exec \"$@\" >&3", "sh", *recorder(target), "-o", "-",
                      "--interval", "100us", :err => File::NULL, 3 => writer.tap { writer.fcntl(Fcntl::F_SETFL, 0) })
    wait_until("the write") { File.read("/proc/#{tool.pid}/wchan").include?("pipe_write") }
    assert_equal %w[here here], [target.ask, target.ask]
  ensure
    [reader, writer].each(&:close)
  end

  def test_a_call_that_a_stop_would_interrupt_does_not_fail
    File.write(scratch("wait.c"), <<~C)
      #include <stdio.h>
      #include <stdlib.h>
      #include <sys/epoll.h>
      void Init_wait(void) {
          struct epoll_event event;
          int fd = epoll_create1(0), failures = 0;
          for (int i = 0; i < 1000; i++) {
              for (volatile int spin = rand() % 50000; spin > 0; spin--) continue;
              failures += epoll_wait(fd, &event, 1, 1) < 0;
          }
          printf("%d", failures);
      }
    C
    run!("cc", "-shared", "-fPIC", "wait.c", "-o", "wait.so")
    assert_equal "0", record("--interval", "50us", code: "require './wait'").out
  end

  # The kernel cannot restart a partial write, and does not report that a running thread is in a write.
  def test_a_thread_whose_writes_block_with_the_gvl_is_not_paused_again
    File.write(scratch("send.c"), <<~C)
      #include <stdio.h>
      #include <unistd.h>
      static char bytes[1 << 20];
      void Init_send(void) {
          FILE *reader = popen("cat > /dev/null", "w");
          int cut = 0;
          for (int i = 0; i < 1500; i++) cut += write(fileno(reader), bytes, sizeof bytes) != sizeof bytes;
          pclose(reader);
          printf("%d", cut);
      }
    C
    run!("cc", "-shared", "-fPIC", "send.c", "-o", "send.so")
    recorded = record("--interval", "100us", code: "require './send'")
    assert_includes 0..1, Integer(recorded.out)
    timing { assert_operator total(recorded.report, "(lost)"), :<, recorded.report["duration"] / 2 }
  end

  private

  def recorder(target)
    [RBLENS, "record", "-q", "--engine", engine, "--pid", target.pid.to_s]
  end

  def send_signals(target, seconds)
    stop = Time.now + seconds
    (1..).find do
      Process.kill(QUEUED, target.pid)
      sleep 0.00005
      Time.now > stop
    end
  end

  def assert_counted(sent, target)
    wait_until("#{sent} signals") { Integer(target.ask) >= sent }
    assert_equal sent, Integer(target.ask)
  end

  def stop(process, signal = :STOP)
    Process.kill(signal, process.pid)
    wait_until("it to stop") { process.states.uniq == ["T"] }
  end
end
