# frozen_string_literal: true

require_relative "../support/engine_helper"

class RaisesTest < RbLensTest
  include EngineHelper

  API = ["-I#{BUILD}/lib", "-rrblens"].freeze
  PROGRAM = <<~RUBY
    module Shop; class Empty < StandardError; end; end
    def parse(text); Integer(text) rescue nil; end
    def take
      raise Shop::Empty
    rescue Shop::Empty
      (raise KeyError) rescue nil
    end
    3000.times { parse("x") }
    Thread.new { Thread.current.name = "other"; 200.times { take } }.join
    RbLens.label(job: "late") { 10.times { parse("x") } }
  RUBY
  ALL = [["ArgumentError", "Object#parse", 2, 3010], ["KeyError", "Object#take", 6, 200],
         ["Shop::Empty", "Object#take", 4, 200]].freeze

  JITS = [nil, *("--yjit" if YJIT && HOOKS), *("--zjit" if defined?(RubyVM::ZJIT))].freeze
  JITS.zip(%w[wall cpu wall]) do |jit, mode|
    define_method("test_each_raise_is_counted_by_class_and_line#{jit&.sub("--", "_with_")}") do
      assert_equal ALL, rows(record("--mode", mode, code: PROGRAM, ruby: [*API, *jit]).report)
    end
  end

  def test_filters_apply_and_files_add_up
    path = record(code: PROGRAM, ruby: API).path
    assert_equal ALL.drop(1), rows(report(path, "--thread", "other"))
    assert_equal ALL.drop(1), rows(report(path, "--ignore", "parse"))
    assert_equal ALL.take(1), rows(report(path, "--focus", "parse"))
    assert_equal [10], rows(report(path, "--label", "job=late")).map(&:last)
    assert_empty rows(report(path, "--state", "idle"))
    File.rename(path, scratch("first.rbl"))
    both = report(scratch("first.rbl"), record(code: PROGRAM, ruby: API).path)
    assert_equal [6020, 400, 400], rows(both).map(&:last)
  end

  def test_a_time_filter_keeps_the_raises_of_its_range
    recorded = record(code: "(raise IOError) rescue nil\nsleep 0.4\n(raise KeyError) rescue nil")
    middle = "#{((recorded.report["duration"] - 0.2) * 1000).round}ms"
    timing { assert_equal ["KeyError"], rows(report(recorded.path, "--from", middle)).map(&:first) }
    timing { assert_equal ["IOError"], rows(report(recorded.path, "--to", middle)).map(&:first) }
  end

  def test_a_forked_child_counts_its_own
    code = "def fails; raise rescue nil; end; 5.times { fails }; Process.wait(fork { 70.times { fails } })"
    assert_equal [["RuntimeError", "Object#fails", 1, 75]], rows(record("--subprocesses", code: code).report)
  end

  def test_ever_new_stacks_keep_their_line_and_a_small_file
    recorded = record(code: <<~RUBY)
      def fails; raise rescue nil; end
      def wander(bits)
        return fails if bits < 2
        return wander(bits >> 1) if bits.odd?
        wander(bits >> 1)
      end
      100_000.times { |n| wander(n * 2_654_435_761 % 1_000_003) }
    RUBY
    assert_equal [["RuntimeError", "Object#fails", 1, 100_000]], rows(recorded.report)
    assert_operator File.size(recorded.path), :<, 100_000 * (1 + recorded.report["duration"])
  end

  def test_each_profile_has_only_its_own_and_the_hook_goes_with_the_last
    out = run!(RbConfig.ruby, *API, "-e", <<~RUBY).out
      def fails(count); count.times { raise rescue nil }; end
      RbLens.profile { fails(3); RbLens.profile { fails(40) }.save("inner.rbl") }.save("outer.rbl")
      fails(500)
      p TracePoint.stat.values.flatten.sum
    RUBY
    assert_equal "0\n", out
    assert_equal([[40], [43]], %w[inner outer].map { |name| counts(report(scratch("#{name}.rbl"))) })
  end

  def test_the_key_is_missing_where_nothing_counted
    assert_empty rows(record(code: "1").report)
    refute_includes record("--mode", "alloc", code: "raise rescue nil").report, "raises"
    refute_includes record(code: "raise rescue nil", ruby: ["--yjit"]).report, "raises" if YJIT && !HOOKS
  end

  def test_another_ractors_tracepoint_outlives_a_profile
    skip "Ruby #{RUBY_VERSION} has no Ractors" unless defined?(Ractor)
    out = run!(RbConfig.ruby, "-W0", *API, "-e", <<~RUBY).out
      def called; end
      traced = Ractor.new do
        calls = 0
        TracePoint.new(:call) { |event| calls += 1 if event.method_id == :called }.enable
        File.write("ready", "")
        Ractor.receive
        called
        calls
      end
      sleep 0.01 until File.exist?("ready")
      RbLens.profile { raise rescue nil }
      traced.send(1)
      p traced.respond_to?(:value) ? traced.value : traced.take
    RUBY
    assert_equal "1\n", out
  end

  def test_compiled_code_is_kept
    skip "Ruby #{RUBY_VERSION} has no YJIT that counts" unless YJIT && HOOKS
    out = run!(RbConfig.ruby, "--yjit", "--yjit-stats=quiet", *API, "-e", <<~RUBY).out
      def add(number) = number + 1
      def compiled = RubyVM::YJIT.runtime_stats[:compiled_iseq_count]
      100.times { add(compiled) }
      RbLens.profile { raise rescue nil }
      before = compiled
      add(1)
      p compiled - before
    RUBY
    assert_equal "0\n", out
  end

  private

  def counts(report)
    report["raises"].select { |row| row["file"] == "-e" }.map { |row| row["count"] }
  end

  # Without those of RubyGems.
  def rows(report)
    own = report.fetch("raises").select { |row| row["file"] == scratch("program.rb") }
    assert_equal(own.sort_by { |row| -row["count"] }.map { _1["count"] }, own.map { _1["count"] })
    own.map { |row| row.values_at("class", "function", "line", "count") }.sort
  end
end
