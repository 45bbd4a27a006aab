# frozen_string_literal: true

require_relative "../test_helper"
require_relative "../support/peers"

# The real tools profile workloads that time themselves, and the imported totals must be near the stopwatch.
# `make verify` sets ALL_PEERS, for the two that `tools/setup ci` does not install.
class ImportTruthTest < RbLensTest
  include Peers

  WORKLOADS = %w[blocking long_c_call].map { File.join(ROOT, "test/workloads/#{_1}.rb") }.freeze
  ALL_PEERS = ENV.key?("ALL_PEERS")
  SECONDS = { "WORKLOAD_SECONDS" => ALL_PEERS ? "4" : "1" }.freeze

  def profile_each(code)
    WORKLOADS.each { yield JSON.parse(run!(RUBY, "-e", code, _1, env: peer_env.merge(SECONDS)).out)["wall"] }
  end

  def totals(name, truth)
    rows = report(name)["functions"]
    truth.keys.map { |method| rows.select { _1["name"] == method }.sum { _1["total"] } }
  end

  # A file of counts has only shares.
  def assert_near(truth, name, share, counts: false)
    assert_equal counts ? "samples" : "seconds", report(name)["unit"], name
    got = totals(name, truth)
    scale = counts ? truth.values.sum / got.sum : 1
    truth.zip(got) do |(method, seconds), total|
      timing { assert_in_delta seconds, total * scale, share * truth.values.sum, "#{method} in #{name}" }
    end
  end

  def test_stackprof
    profile_each('require "stackprof"; StackProf.run(mode: :wall, raw: true, out: "a") { load ARGV[0] }') do |truth|
      assert_near truth, "a", 0.06
    end
  end

  def test_vernier
    profile_each('require "vernier"; Vernier.profile(out: "a") { load ARGV[0] }') { assert_near _1, "a", 0.06 }
  end

  PF2 = <<~RUBY
    %w[pf2 pf2/reporter pf2/reporter/pprof].each { require _1 }
    result = Pf2.profile(interval_ms: 5, time_mode: :wall, out: "pf2prof", format: :pf2prof) { load ARGV[0] }
    File.write("firefox", Pf2::Reporter::FirefoxProfilerSer2.new(result).emit)
    File.binwrite("pprof", Pf2::Reporter::Pprof.new(result).emit)
  RUBY

  def test_pf2_in_each_format
    skip "`make verify` runs it" unless ALL_PEERS
    profile_each(PF2) do |truth|
      stacks = %w[pf2prof firefox pprof].map do |name|
        assert_near truth, name, 0.08
        rblens!("export", name, "-f", "collapsed").out.lines.map { _1.sub(/ \d+\n/, "") }.sort
      end
      assert_equal [stacks.first] * 3, stacks
    end
  end

  def test_rbspy_in_each_format
    skip "`make verify` runs it" unless ALL_PEERS
    rbspy = File.join(TOOLS, "tools/rbspy/bin/rbspy")
    WORKLOADS.each do |workload|
      run = run!(rbspy, *%w[record --silent --rate 200 --raw-file raw --file a.svg --], RUBY, workload, env: SECONDS)
      truth = JSON.parse(run.out[/^\{.*/])["wall"]
      assert_near truth, "raw", 0.08
      %w[speedscope pprof collapsed callgrind summary summary-by-line flamegraph].each_with_index do |format, index|
        run!(rbspy, "report", "--format", format, "--input", "raw", "--output", format)
        next assert_fails 1, /does not hold the samples/, "report", format if index > 2

        assert_near truth, format, 0.08, counts: format == "collapsed"
      end
    end
  end
end
