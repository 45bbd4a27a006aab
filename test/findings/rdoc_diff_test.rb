# frozen_string_literal: true

require_relative "../support/engine_helper"

# `diff --fail-above 5%` on RDoc, with 5,000 samples a side. It takes minutes, so only `make verify` has it.
class RdocDiffTest < RbLensTest
  include EngineHelper

  TRIES = 20
  SAMPLES = 5000

  # With PLANT, a method that RDoc calls throughout is slowed to take a tenth of the whole run.
  PROGRAM = <<~RUBY
    require #{File.join(ROOT, "tools/demo").dump}
    module Plant
      def self.now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

      def self.waste
        stop = now + ((now - @last) / 9)
        (i = 0; i += 1 while i < 2000) while now < stop
        @last = now
      end

      def self.due? = now - (@last ||= now) > 0.01
      def initialize(...) = (Plant.waste if Plant.due?; super)
    end
    [RDoc::Comment, RDoc::Markup::Paragraph].each { _1.prepend(Plant) } if ENV["PLANT"]
    Plant.due?
    3.times { Demo.run }
  RUBY

  def time_limit
    60
  end

  # Each run does the same work, so the interval is what sets the number of samples.
  def interval
    @interval ||= "#{(record(code: PROGRAM).report["duration"] * 1e6 / SAMPLES).round}us"
  end

  def run_once(name, env = {})
    FileUtils.mv(record("--interval", interval, code: PROGRAM, env: env).path, scratch(name))
    name
  end

  def compare(before, after)
    rblens("diff", before, after, "--fail-above", "5%", "--json")
  end

  def test_like_runs_raise_no_alarm_and_a_planted_method_does
    quiet, found = Array.new(TRIES) do
      before = run_once("before.rbl")
      planted = compare(before, run_once("planted.rbl", "PLANT" => "1"))
      waste = JSON.parse(planted.out)["functions"].find { |row| row["name"] == "Plant.waste" }
      timing { assert_in_delta 0.1, waste["after"], 0.02 }
      alike = compare(before, run_once("alike.rbl"))
      warn alike.err unless alike.status.success?
      [alike.status.success?, planted.status.exitstatus == 3 && waste["significant"]]
    end.transpose
    File.write(ENV.fetch("TRUTH_LOG", File::NULL),
               "quiet #{quiet.count(true)}, found #{found.count(true)}, of #{TRIES}\n")
    timing { assert_operator [quiet, found].map { |tries| tries.count(true) }.min, :>=, TRIES - 1 }
  end
end
