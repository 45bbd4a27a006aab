# frozen_string_literal: true

require "zlib"
require_relative "../test_helper"

# Runs small programs that call the methods of work.rb, and lists which of those methods a report contains.
module Profiling
  RUBY = RbConfig.ruby
  LIB = File.join(RbLensTest::BUILD, "lib")
  WORK = File.join(__dir__, "work.rb")
  PARTS = %w[alpha beta gamma delta].freeze

  # How each kind of output begins.
  OUTPUTS = {
    ".rbl" => /\A\x89RBL/n, ".json.gz" => /\A\x1F\x8B/n, ".pb.gz" => /\A\x1F\x8B/n, ".svg" => /<svg.*Object#alpha/m,
    ".speedscope.json" => /\A\{.*Object#alpha/m, ".collapsed" => /;Object#alpha;.* \d+$/,
    ".callgrind" => /^events:.*Object#alpha/m, ".cpuprofile" => /\A\{.*Object#alpha/m, ".dot" => /digraph.*alpha/m
  }.freeze

  # Writes a program, and returns its path.
  def program(source, name = "app.rb")
    scratch(name).tap { |path| File.write(path, "require #{WORK.dump}\n#{source}") }
  end

  # Runs a program that has loaded the gem, with warnings on.
  def run_gem(source, **options)
    run_command(RUBY, "--disable-gems", "-w", "-I", LIB, "-rrblens", program(source), **options)
  end

  # The value of a program that must succeed with no warnings. It is passed as JSON, so a Profile becomes its report.
  def evaluate(source, **options)
    run = run_gem("require 'json'\nresult = begin\n#{source}\nend\nputs JSON.generate([result])", **options)
    assert_equal ["", 0], [run.err, run.status.exitstatus]
    JSON.parse(run.out).first
  end

  def names(report)
    report.fetch("functions").map { |function| function["name"] }
  end

  def parts(report)
    PARTS.select { |part| names(report).include?("Object##{part}") }
  end

  def total(report, part)
    report.fetch("functions").select { |found| found["name"] == "Object##{part}" }.sum { |found| found["total"] }
  end

  # How many requests or jobs had each value of a label.
  def counts(label, *arguments)
    report("--by", label, "--limit", "1000", *arguments).fetch("groups").to_h { _1.values_at("name", "count") }
  end

  def pids(report)
    report.fetch("threads").map { |thread| thread["pid"] }.uniq
  end

  # All that a recording holds, as text.
  def contents(path)
    File.binread(path).split("\x89CHK".b).drop(1).map { Zlib::Inflate.new(-15).inflate(_1[29..]) }.join
  end

  def assert_output_file(name)
    assert_match OUTPUTS.fetch(name[/\..*/]), File.binread(scratch(name)), name
  end

  def wait_until(what)
    deadline = Time.now + 30
    sleep 0.02 until (result = yield) || Time.now > deadline
    result || flunk("timed out waiting for #{what}")
  end
end
