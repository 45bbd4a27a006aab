# frozen_string_literal: true

require_relative "../cli/record_support"
require_relative "../support/peers"

# `rblens record` on real loads, and on real RSpec and Minitest suites, on each Ruby.
class ProbesTest < RbLensTest
  include RecordSupport
  include Peers

  SPEC = <<~RUBY
    RSpec.configure { |config| config.order = :random }
    RSpec.describe "Cart" do
      let(:slow) { sleep 0.06 }
      before(:context) { sleep 0.09 }
      around { |example| example.run }
      it("waits") { sleep 0.2 }
      context("when lazy") { it("uses let") { slow } }
      it("fails") { Net::HTTP.get(URI("http://127.0.0.1:\#{CLOSED}/")) }
      it("stubs the clock") { allow(Process).to receive(:clock_gettime) { print("tick") || 1.0 }; call_closed }
      xit("is skipped") { 1 }
    end
    require "net/http"
    CLOSED = ENV.fetch("CLOSED")
    def call_closed; Net::HTTP.get(URI("http://127.0.0.1:\#{CLOSED}/")) rescue nil end
  RUBY
  TEST = <<~RUBY
    require "minitest/autorun"
    require "net/http"
    class CartTest < Minitest::Test
      def setup; sleep 0.03 end
      def test_waits; sleep 0.2 end
      def test_fails; Net::HTTP.get(URI("http://127.0.0.1:\#{ENV["CLOSED"]}/")) end
    end
    describe "Till" do
      parallelize_me!
      let(:slow) { sleep 0.06 }
      it("uses let") { slow }
    end
  RUBY

  # The gems are pure Ruby, so every Ruby can load them.
  def suite_env
    require "socket"
    libraries = Dir.glob("#{peer_env("suites").fetch("GEM_HOME")}/gems/{rspec-,diff-lcs,minitest-5.25}*/lib")
    @suite_env ||= { "RUBYLIB" => libraries.join(":"), "no_proxy" => "127.0.0.1", "MT_NO_PLUGINS" => "1",
                     "CLOSED" => TCPServer.open("127.0.0.1", 0) { |server| server.addr[1].to_s } }
  end

  # Returns the report, having checked that the suite's output and status are as without rblens.
  def record_suite(*command)
    plain = run_command(*command, env: suite_env)
    recorded = record("-o", "a.rbl", "--", *command, env: suite_env)
    assert_equal(*[plain, recorded].map { |run| [run.status.exitstatus, run.out.sub(/^Finished in.*/, "")] })
    assert_match(/ECONNREFUSED/, plain.out)
    assert_match(/^Slow tests: /, recorded.err)
    report("a.rbl")
  end

  def assert_phases(expected, json)
    timing { expected.each { |phase, time| assert_in_delta time, json.dig("tests", "phases", phase), 0.04, phase } }
  end

  def test_rspec
    File.write(scratch("cart_spec.rb"), SPEC)
    command = [RUBY, "-w", "-rrspec/core", "-e", "RSpec::Core::Runner.invoke", "--", "--seed", "1", "-fd",
               "cart_spec.rb"]
    json = record_suite(*command)
    assert_equal 5, json.dig("tests", "count")
    timing do
      assert_equal ["Cart waits", "cart_spec.rb:6"], json.dig("tests", "slowest", 0).values_at("name", "location")
    end
    assert_phases({ "hooks" => 0.09, "let" => 0.06, "examples" => 0.2 }, json)
    assert_equal([["sleep", 3], ["sleep", 4], ["sleep", 6]],
                 json.dig("tests", "waits").map { _1.values_at("kind", "line") }.sort.reject { _1[0] == "network" })
    assert_equal [{ "cart_spec.rb" => 1 }, { "Cart" => 1 }], [counts("file", "a.rbl"), counts("group", "a.rbl")]
    File.write(scratch("cart_spec.rb"), "\n#{SPEC}")
    record("-o", "b.rbl", "--", *command, env: suite_env)
    refute_match(/example: /, rblens("diff", "a.rbl", "b.rbl").out)
    assert_equal 1, counts("example", "a.rbl").fetch("Cart is skipped (cart_spec.rb:10)")
  end

  def test_minitest
    File.write(scratch("cart_test.rb"), TEST)
    json = record_suite(RUBY, "-w", "cart_test.rb", "--seed", "1")
    timing do
      assert_equal ["CartTest#test_waits", "cart_test.rb:5"],
                   json.dig("tests", "slowest", 0).values_at("name", "location")
    end
    assert_phases({ "hooks" => 0.06, "let" => 0.06, "examples" => 0.2 }, json)
    assert_equal [{ "cart_test.rb" => 2 }, { "CartTest" => 1, "Till" => 1 }],
                 [counts("file", "a.rbl"), counts("group", "a.rbl")]
  end

  def test_every_way_to_load_is_in_the_tree
    { "a" => "sleep 0.2; require_relative 'b'", "b" => "sleep 0.15", "c" => "sleep 0.1", "d" => "sleep 0.05; D = 1" }
      .each { |name, source| File.write(scratch("#{name}.rb"), source) }
    run = record_ruby("require './a'; load 'c.rb'; autoload :D, './d'; D; sleep 0.05")
    assert_match(/^Slow boot: .* the app's files/, run.err)
    rows = report("a.rbl", "--by", "require")["groups"].select { |row| row["name"].match?(/\A[a-d]\.rb/) }
    timing do
      assert_equal([["a.rb", 0], ["b.rb", 1], ["c.rb", 0], ["d.rb", 0]], rows.map { _1.values_at("name", "depth") })
      [0.35, 0.15, 0.1, 0.05].zip(rows) { |time, row| assert_in_delta time, row["total"], 0.03 }
    end
  end

  def test_a_wait_for_a_child_is_not_part_of_the_run
    File.write(scratch("a.rb"), "sleep 0.5")
    File.write(scratch("parent.rb"), %(system "\#{RbConfig.ruby} -e 'load %q{a.rb}; sleep 0.05'; true"))
    record_ruby('exec RbConfig.ruby, "parent.rb"')
    timing { assert_operator report("a.rbl").dig("boot", "share"), :>, 0.55 }
  end

  def test_the_tree_has_allocations
    File.write(scratch("a.rb"), "A = Array.new(50_000) { Object.new }; sleep 0.05")
    record_ruby("require './a'", "--mode", "wall,alloc", "--every", "1")
    timed, counted = %w[wall alloc].map do |mode|
      report("a.rbl", "--mode", mode, "--by", "require")["groups"].find { |row| row["name"] == "a.rb" }
    end
    assert_equal counted.values_at("total", "bytes"), timed.values_at("objects", "bytes")
    assert_in_delta 50_000, counted["total"], 1000
    assert_operator counted["bytes"], :>=, 50_000 * 40
  end
end
