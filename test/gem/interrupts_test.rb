# frozen_string_literal: true

require_relative "profiling"

# Ruby's interrupts end a report or an export. A FIFO that nobody reads makes an export block for ever.
class InterruptsTest < RbLensTest
  include Profiling

  PRELUDE = <<~RUBY
    require "timeout"
    File.mkfifo("stuck.svg")
    def late(seconds = 0.05); Timeout.timeout(seconds) { yield }; "in time"; rescue Timeout::Error; "late"; end
    def native_threads; Dir.children("/proc/self/task").size - Thread.list.size; end
    def once_waiting; thread = Thread.current; Thread.new { sleep 0.1; Thread.pass until thread.stop?; yield }; end
  RUBY

  # Thousands of different deep stacks.
  DEEP = <<~RUBY
    30.times { |i| eval "def m\#{i}(depth); depth == 0 ? 300.times {} : send(NAMES[rand(30)], depth - 1); end" }
    NAMES = Array.new(30) { |i| :"m\#{i}" }
    profile = RbLens.profile(interval: "100us") { 8000.times { m0(150); Work.burn(0.0001) } }
  RUBY

  def run_gem(source)
    run_command("timeout", "-s", "KILL", "60", RUBY, "--disable-gems", "-w", "-I", LIB, "-rrblens",
                program(PRELUDE + source))
  end

  def files
    Dir.children(scratch).sort - %w[app.rb stuck.svg]
  end

  def test_timeout_kill_and_ctrl_c_end_a_save
    assert_equal ["late", false, "Interrupt"], evaluate(<<~RUBY)
      profile = RbLens.profile { alpha }
      thread = Thread.new { profile.save("stuck.svg") }
      [late { profile.save("stuck.svg") }, thread.kill.join.alive?,
       begin; once_waiting { Process.kill("INT", $$) }; profile.save("stuck.svg"); rescue Interrupt => e; e.class; end]
    RUBY
  end

  def test_abandoned_work_ends
    skip "it counts threads in /proc" unless File.directory?("/proc/self/task")
    evaluate(<<~RUBY)
      profile = RbLens.profile { alpha }
      late { profile.save("stuck.svg") }
      sleep 0.3
      before = native_threads
      5.times { late { profile.save("stuck.svg") } }
      sleep 0.01 until native_threads <= before
    RUBY
  end

  def test_a_trap_handler_that_returns_leaves_the_export_whole
    assert evaluate(<<~RUBY)
      profile = RbLens.profile { alpha }
      reader = nil
      trap("USR1") { profile.report; reader = Thread.new { File.read("stuck.svg") } }
      once_waiting { Process.kill("USR1", $$) }
      profile.save("stuck.svg")
      reader.value.b == profile.export(:flamegraph).b
    RUBY
  end

  def test_a_fifo_is_a_good_out_and_a_reader_that_stalls_can_be_left
    assert_equal [true, "late"], evaluate(<<~RUBY)
      reader = Thread.new { File.read("stuck.svg") }
      sleep 0.05
      profile = RbLens.profile(out: "stuck.svg") { alpha }
      File.mkfifo("full.html")
      idle = File.open("full.html", File::RDWR | File::NONBLOCK)
      nil until idle.write_nonblock("x" * 4096, exception: false) == :wait_writable
      [reader.value.b == profile.export(:flamegraph).b, late { profile.save("full.html") }]
    RUBY
  end

  def test_an_interrupted_save_leaves_no_part_and_the_old_file_whole
    File.symlink("old.json.gz", scratch("link.json.gz"))
    File.write(scratch("old.json.gz"), "old")
    run = run_gem(<<~RUBY)
      #{DEEP}
      saver = Thread.new { profile.save("link.json.gz") }
      Thread.new { sleep 0.001 while Dir["*.part"].empty?; saver.kill.join; Process.kill("TERM", $$) }
      profile.save("old.json.gz")
    RUBY
    assert_equal [Signal.list["TERM"], %w[link.json.gz old.json.gz], "old"],
                 [run.status.termsig || (run.status.exitstatus - 128), files, File.read(scratch("old.json.gz"))]
  end

  def test_an_interrupted_export_of_a_block_leaves_the_recording
    run = run_gem('print late(0.5) { RbLens.profile(out: "stuck.svg") { alpha } }')
    recording = run.err[/was interrupted. The recording is in (.*)\./, 1]
    assert_equal ["late", %w[alpha]], [run.out, parts(report(recording))]
  end

  def test_a_block_that_is_left_by_timeout_or_kill_is_still_exported
    evaluate(<<~RUBY)
      late(0.5) { RbLens.profile(out: "a.svg") { alpha; sleep } }
      ready = Queue.new
      Thread.new { RbLens.profile(out: "a.collapsed") { alpha; ready << 1; sleep } }.tap { ready.pop }.kill.join
      nil
    RUBY
    %w[a.svg a.collapsed].each { assert_output_file(_1) }
  end

  def test_a_program_that_puts_interrupts_off_is_obeyed
    assert_equal %w[late saved], evaluate(<<~RUBY)
      profile = RbLens.profile { alpha }
      Thread.new { sleep 0.3; File.read("stuck.svg") }
      state = nil
      [late { Thread.handle_interrupt(Object => :never) { profile.save("stuck.svg"); state = "saved" } }, state]
    RUBY
  end
end
