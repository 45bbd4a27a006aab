# frozen_string_literal: true

require "fileutils"
require "json"
require "minitest/autorun"
require "open3"
require "rbconfig"
require "tmpdir"
require_relative "support/timing"

# LeakSanitizer can crash on the thread-local storage of a library that was loaded late, as libdw is.
ENV["ASAN_OPTIONS"] ||= "intercept_tls_get_addr=0"

# Under nohup, or in a shell's background, these are ignored, and what a test starts would inherit that.
%w[HUP INT QUIT].each { |signal| trap(signal, "DEFAULT") }

# What every test shares: the built product, a scratch directory, and ways to run things.
class RbLensTest < Minitest::Test
  include Timing

  ROOT = File.expand_path("..", __dir__)
  BUILD = File.expand_path(ENV.fetch("BUILD", "build"), ROOT)
  RBLENS = File.join(BUILD, "rblens")

  Run = Struct.new(:out, :err, :status)

  def teardown
    FileUtils.remove_entry(@scratch) if @scratch
  end

  # A path in a directory that lives as long as the test.
  def scratch(*names)
    @scratch ||= File.realpath(Dir.mktmpdir("rblens-test"))
    File.join(@scratch, *names)
  end

  def run_command(*command, env: {}, **options)
    out, err, status = Open3.capture3(env, *command, chdir: scratch, binmode: true, **options)
    Run.new(out.force_encoding("UTF-8"), err.force_encoding("UTF-8"), status)
  end

  # Runs a command that must succeed.
  def run!(*command, **options)
    run_command(*command, **options).tap do |run|
      assert_predicate run.status, :success?, "#{command.join(" ")} failed:\n#{run.out.scrub}#{run.err.scrub}"
    end
  end

  def tool(name)
    paths = ENV.fetch("PATH").split(File::PATH_SEPARATOR).map { |directory| File.join(directory, name) }
    paths.find { |path| File.file?(path) && File.executable?(path) } || skip("#{name} is not on PATH")
  end

  # Runs a command that must fail with this status and message, and print no data.
  def assert_fails(status, message, *arguments)
    run = rblens(*arguments)
    assert_equal [status, ""], [run.status.exitstatus, run.out], "#{arguments.join(" ")}: #{run.err}"
    assert_match message, run.err
  end

  def rblens(*arguments, **options)
    run_command(RBLENS, *arguments, **options)
  end

  def rblens!(*arguments, **options)
    run!(RBLENS, *arguments, **options)
  end

  # The JSON report, parsed.
  def report(*arguments)
    JSON.parse(rblens!("report", "--json", *arguments).out)
  end
end
