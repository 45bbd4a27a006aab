# frozen_string_literal: true

require_relative "../test_helper"

# Runs programs under the engine, with the Ruby that runs the tests.
module EngineHelper
  WORKLOADS = File.join(RbLensTest::ROOT, "test/workloads")
  HAZARDS = File.join(RbLensTest::ROOT, "test/hazards")
  HOOKS = Gem::Version.new(RUBY_VERSION) >= Gem::Version.new("3.2")
  YJIT = defined?(RubyVM::YJIT) ? true : false

  Recorded = Struct.new(:out, :path, :report)

  # Records a file, or with `code:` a script, and fails unless it succeeds in time.
  def record(*options, file: nil, code: nil, ruby: [], env: {})
    File.write(file = scratch("program.rb"), code) if code
    path = scratch("out.rbl")
    run = run!("timeout", "-k", "5", "20", RbLensTest::RBLENS, "record", "-q", "-o", path, *options, "--",
               RbConfig.ruby, *ruby, file, env: env)
    Recorded.new(run.out, path, report(path))
  end

  # Each distinct stack as its names, root first, with its weight in seconds.
  def stacks(path, *filters)
    rblens!("export", path, "--format", "collapsed", *filters).out.lines.to_h do |line|
      names, _, weight = line.chomp.rpartition(" ")
      [names.split(";"), Integer(weight) / 1e6]
    end
  end

  def total(report, name)
    report["functions"].select { |function| function["name"] == name }.sum { |function| function["total"] }
  end

  def thread_named(report, name)
    report["threads"].find { |thread| thread["name"] == name } || flunk("no thread is named #{name}")
  end

  # Every tick is recorded or lost, and never both.
  def assert_ticks_add_up(report)
    samples = report["samples"]
    assert_equal samples["expected"], samples["recorded"] + samples["lost"].values.sum
  end
end
