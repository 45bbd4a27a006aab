# frozen_string_literal: true

require "timeout"
require_relative "../support/engine_helper"
require_relative "ruby_copies"

# Starts programs for rblens to attach to. TARGET_RUBY names their Ruby, and with STRIPPED=1 a stripped copy runs.
# ENGINE=bpf records them from the kernel.
module AttachHelper
  include EngineHelper
  include RubyCopies

  TARGET = ENV.fetch("TARGET_RUBY", RbConfig.ruby)
  VERSION = IO.popen([TARGET, "-e", "print RUBY_VERSION"], &:read)
  TARGET_YJIT = IO.popen([TARGET, "-e", "print defined?(RubyVM::YJIT)"], &:read) != ""
  NOBODY = 65_534

  PRELUDE = <<~RUBY.tr("\n", ";")
    $stdout.sync = true
    def ready; puts "ready" end
    def settle; sleep 0.01 until (Thread.list - [Thread.current]).all?(&:stop?) end
    def thread(name, &block); Thread.new(&block).tap { |thread| thread.name = name } end
    def burn(seconds = 1e9); stop = Time.now + seconds; (i = 0; i += 1 while i < 50_000) while Time.now < stop end
  RUBY

  Target = Struct.new(:pid, :io) do
    def ask(line = "")
      io.puts(line)
      Timeout.timeout(20) { io.gets }&.chomp
    end

    # The /proc state letter of each thread: R, S, T or t.
    def states
      Dir["/proc/#{pid}/task/*/stat"].map { |path| File.read(path).rpartition(") ").last[0] }
    end

    def ticks
      File.read("/proc/#{pid}/stat").rpartition(") ").last.split[11, 2].sum(&:to_i)
    end
  end

  def engine
    ENV.fetch("ENGINE", "attach")
  end

  def setup
    needs_bpf if engine == "bpf"
  end

  def target_ruby
    ENV["STRIPPED"] ? stripped_ruby : TARGET
  end

  def teardown
    @targets&.reverse_each do |target|
      Process.kill(:KILL, -target.pid)
    rescue Errno::ESRCH
      nil
    ensure
      target.io.close
    end
    super
  end

  def since?(version)
    Gem::Version.new(VERSION) >= Gem::Version.new(version)
  end

  def needs_root
    skip "it needs root" unless Process.uid.zero?
  end

  def program(source)
    scratch("app.rb").tap { |path| File.write(path, "#{PRELUDE}#{source}") }
  end

  # Runs a command in a process group of its own, until the test ends.
  def background(*command, env: {}, **options)
    io = IO.popen([env, *command, { chdir: scratch, pgroup: true, **options }], "r+")
    Target.new(io.pid, io).tap { |target| (@targets ||= []) << target }
  end

  # Returns when the program has called `ready`.
  def start(source, ruby: target_ruby, **options)
    background(*ruby, program(source), **options).tap do |target|
      assert_equal "ready\n", Timeout.timeout(20) { target.io.gets }
    end
  end

  def snapshot(*arguments)
    threads = JSON.parse(rblens!("snapshot", "--json", *arguments.map(&:to_s)).out).fetch("threads")
    threads.to_h { |thread| [thread["name"], thread] }
  end

  def names_of(thread)
    thread.fetch("frames").map { |frame| frame["name"] }
  end

  # Records for a time, and returns the report.
  def attach(pid, *options, duration: "400ms")
    rblens!("record", "--engine", engine, "--pid", pid.to_s, "--duration", duration, "-o", "out.rbl", *options)
    report("out.rbl").tap { |whole| assert_whole whole, least: whole["mode"] == "wall" ? seconds_in(duration) : 0 }
  end

  # Yields rblens's pid once it has begun to write, and returns how it ended.
  def while_attached(pid, *options)
    command = [RbLensTest::RBLENS, "record", "--engine", engine, "--pid", pid.to_s, "-o", "out.rbl", *options]
    FileUtils.rm_f(scratch("out.rbl"))
    Open3.popen3(*command, chdir: scratch) do |_in, out, err, waiter|
      wait_until("the recording") { File.size?(scratch("out.rbl")) || !waiter.alive? }
      yield waiter.pid
      Timeout.timeout(20) { RbLensTest::Run.new(out.read, err.read, waiter.value) }
    ensure
      Process.kill(:KILL, waiter.pid) if waiter.alive?
    end
  end

  def seconds_in(duration)
    duration.to_f / (duration.end_with?("ms") ? 1000 : 1)
  end

  def assert_whole(report, least: 0)
    assert_equal [engine, []], report.values_at("engine", "warnings")
    assert_ticks_add_up report, least: least
  end

  def wait_until(what)
    deadline = Time.now + 20
    sleep 0.005 until (result = yield) || Time.now > deadline
    result || flunk("timed out waiting for #{what}")
  end

  def dump_core(target)
    run!("gcore", "-o", scratch("core"), target.pid.to_s)
    scratch("core.#{target.pid}")
  end
end
