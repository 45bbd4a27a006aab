# frozen_string_literal: true

require "pty"
require "timeout"
require_relative "record_support"

# A signal reaches the command exactly once, however it is sent, and a terminal works as it does without rblens.
class RecordSignalsTest < RbLensTest
  include RecordSupport

  LINUX = RUBY_PLATFORM.include?("linux") && !BUILD.end_with?("portable")

  # The program logs each signal. USR2 is sent to rblens alone and forwarded in order, so it follows any duplicate.
  NOTING = <<~RUBY
    log = File.open("signals", "a").tap { |file| file.sync = true }
    %w[TERM INT HUP QUIT USR1].each { |name| trap(name) { log.puts name } }
    trap("USR2") { exit }
    File.write("pid", $$)
    loop { sleep }
  RUBY

  def teardown
    [@command, @rblens].compact.each { |pid| Process.kill(:KILL, pid) } unless @status
    super
  end

  %w[inproc attach].first(LINUX ? 2 : 1).each do |engine|
    define_method("test_to_the_group_with_#{engine}") do
      launch("--engine", engine)
      assert_each_arrives_once { |name| Process.kill(name, -@rblens) }
    end

    define_method("test_to_rblens_alone_with_#{engine}") do
      launch("--engine", engine)
      assert_each_arrives_once { |name| Process.kill(name, @rblens) }
    end
  end

  def test_to_each_process_in_turn
    launch
    assert_each_arrives_once { |name| Process.kill(name, @rblens, *children) }
  end

  def test_to_each_process_in_turn_with_rblens_last
    launch
    assert_each_arrives_once { |name| Process.kill(name, *children, @rblens) }
  end

  def test_to_a_group_that_the_command_has_left
    launch(first: "Process.setsid")
    assert_each_arrives_once { |name| Process.kill(name, -@rblens) }
  end

  def test_to_every_process_that_is_named_rblens
    launch
    named = [@rblens, *children].select do |pid|
      %w[comm cmdline].any? { |file| File.read("/proc/#{pid}/#{file}").match?(/rblens\b(?!-test)/) }
    end
    assert_each_arrives_once { |name| Process.kill(name, *named) }
  end

  def test_killing_the_group_leaves_no_process
    launch
    all = children
    Process.kill(:KILL, -@rblens)
    assert_equal 9, finish.termsig
    eventually { all.none? { |pid| alive?(pid) } }
  end

  def test_killing_rblens_leaves_only_the_command
    launch
    all = children
    Process.kill(:KILL, @rblens)
    eventually { all.select { |pid| alive?(pid) } == [@command] }
  end

  def test_a_terminals_keys_and_its_hang_up
    screen, keys, @rblens = PTY.spawn(record_env, *command_line("gets"), chdir: scratch)
    keys.puts
    await_command
    { "INT" => "\C-c", "QUIT" => "\C-\\" }.each { |name, key| deliver(name) { keys.write(key) } }
    deliver("HUP") { [screen, keys].each(&:close) }
    assert_only %w[INT QUIT HUP]
  end

  def test_the_job_is_suspended_and_continued_as_one
    launch
    children
    Process.kill(:TSTP, -@rblens)
    assert_predicate Process.wait2(@rblens, Process::WUNTRACED).last, :stopped?
    eventually { state_of(@command) == "T" }
    deliver("TERM") { %i[TERM CONT].each { |name| Process.kill(name, -@rblens) } }
    assert_only %w[TERM]
  end

  private

  def command_line(first, *options)
    [RBLENS, "record", "-q", "-o", "a.rbl", *options, "--", RUBY, "-e", "#{first}\n#{NOTING}"]
  end

  def launch(*options, first: "")
    @rblens = spawn(record_env, *command_line(first, *options), chdir: scratch, pgroup: true, err: File::NULL)
    await_command
  end

  def await_command
    eventually { File.size?(scratch("pid")) }
    @command = Integer(File.read(scratch("pid")))
  end

  def children
    skip "it needs Linux" unless LINUX
    Dir["/proc/#{@rblens}/task/*/children"].flat_map { |path| File.read(path).split.map(&:to_i) }
  end

  def state_of(pid)
    File.read("/proc/#{pid}/stat").rpartition(") ").last[0]
  rescue Errno::ENOENT, Errno::ESRCH
    nil
  end

  def alive?(pid)
    ![nil, "Z"].include?(state_of(pid))
  end

  def eventually
    Timeout.timeout(20) { sleep 0.005 until yield }
    pass
  end

  def noted
    File.readlines(scratch("signals"), chomp: true)
  end

  def deliver(name)
    before = noted.count(name)
    yield name
    eventually { noted.count(name) > before }
  end

  def finish
    @status = Timeout.timeout(20) { Process.wait2(@rblens).last }
  end

  def assert_only(names)
    Process.kill(:USR2, @rblens)
    assert_equal [0, names], [finish.exitstatus, noted]
  end

  def assert_each_arrives_once(&sender)
    names = %w[TERM INT HUP QUIT USR1] * 4
    names.each { |name| deliver(name, &sender) }
    assert_only names
  end
end
