# frozen_string_literal: true

require_relative "../gem/profiling"

# A real recording gives the same answers whether or not its samples are folded.
class FoldingTest < RbLensTest
  include Profiling

  SERVER = <<~RUBY
    NATIVE = RbLens.const_get(:Native)
    LOCK = Mutex.new
    KEPT = []
    def compute(count); count.times { |n| KEPT[n % 500] = n.to_s }; end
    def query; RbLens.span("sql: SELECT 1") { sleep 0.0005 }; end
    def guarded; LOCK.synchronize { sleep 0.004 }; end
    def serve(number)
      token = NATIVE.begin_request(false, "GET", "id-\#{number}")
      compute(5000)
      number.even? ? 6.times { query } : guarded
      sleep 0.08 if number % 14 == 13
      NATIVE.leave_request(token)
      NATIVE.end_request(token, number.even? ? "list" : "show", "200")
    end
    def run; require "optparse"; Array.new(3) { Thread.new { 30.times { |n| serve(n) } } }.each(&:join); end
  RUBY

  COMMANDS = [%w[report], %w[report --json], %w[report --all-threads], %w[report --by thread], %w[report --by require],
              %w[export -f flamegraph], %w[export -f pprof], %w[export -f markdown], %w[diff --json a.rbl]].freeze
  FILTERS = [%w[--slowest 20%], %w[--from 100ms --ignore query], %w[--app-only --state running,waiting]].freeze

  def answer(fold_above, *arguments, **options)
    run = rblens(*arguments, env: { "RBLENS_FOLD_ABOVE" => fold_above.to_s }, chdir: scratch, binmode: true, **options)
    [run.out, run.err]
  end

  def assert_same_answers(mode, *common)
    evaluate("#{SERVER}\nRbLens.profile(out: 'a.rbl', mode: #{mode.inspect}) { run }; nil")
    COMMANDS.each_with_index do |command, index|
      [[], FILTERS[index % FILTERS.size]].each do |filter|
        arguments = [*command, "a.rbl", *common, *filter]
        whole = answer(0, *arguments)
        refute_empty whole.first, arguments.join(" ") if filter.empty?
        assert_equal whole, answer(5, *arguments), arguments.join(" ")
      end
    end
  end

  def test_time
    assert_same_answers(:wall)
  end

  def test_allocations_beside_time
    assert_same_answers(%i[wall alloc], "--mode", "alloc")
  end

  def test_survivors
    assert_same_answers(:retained)
  end

  def test_a_pipe_without_companion_chunks_is_parsed_again
    evaluate("#{SERVER}\nRbLens.profile(out: 'a.rbl', mode: :alloc) { compute(50_000) }; nil")
    piped = answer(5, "report", "--mode", "alloc", "-", stdin_data: File.binread(scratch("a.rbl")))
    assert_includes piped.first, "compute"
    assert_equal answer(5, "report", "--mode", "alloc", "a.rbl"), piped
  end
end
