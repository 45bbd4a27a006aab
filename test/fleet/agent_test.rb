# frozen_string_literal: true

require_relative "fleet_helper"
require_relative "../support/engine_helper"

# rblens agent, on processes that the tests start.
class AgentTest < RbLensTest
  include EngineHelper
  include FleetHelper

  def worker(part, *words)
    background(RUBY, "-r#{WORK}", "-e", "loop { #{part}(0.02); sleep 0.02 }", *words)
  end

  def agent(*options)
    background(RBLENS, "agent", "--dir", "ring", "--rotate-every", "200ms", *options)
  end

  def await_parts(*wanted)
    wait_until(wanted.join(" and ")) { segments.any? && (wanted - parts(report("ring"))).empty? }
  end

  %w[attach bpf].each do |engine|
    define_method("test_workers_under_a_parent_come_and_go_with_#{engine}") do
      needs_bpf if engine == "bpf"
      parent = background(RUBY, program(<<~RUBY))
        sleep 0.5
        %w[alpha beta].each { |part| Process.wait(fork { send(part, 1.3) }) }
      RUBY
      assert_predicate Process.wait2(agent("--parent", parent.to_s, "--engine", engine, "--tag", "region=eu")).last,
                       :success?
      found = report("ring")
      assert_equal [engine, %w[alpha beta], 3, [], { "region" => "eu", "service" => "ruby" }],
                   [found["engine"], parts(found), pids(found).size, *found.values_at("warnings", "metadata")]
      assert_seamless found, parent, 0.1
    end
  end

  # The longest wait gives each thread time to get a log of its context switches.
  def test_attached_an_idle_process_is_seen_to_move_and_to_work
    parent = background(RUBY, program(<<~RUBY))
      def first; sleep 2; end
      def second; sleep 0.5; end
      def third; sleep 0.5; end
      Thread.new { sleep }
      first; second; alpha(0.3); third
    RUBY
    rblens!("agent", "--dir", "ring", "--parent", parent.to_s, "--engine", "attach")
    found = report("ring")
    %w[second third].each { |name| timing { assert_in_delta 0.5, total(found, name), 0.05, name } }
    timing { assert_operator total(found, "alpha"), :>, 0.27 }
  end

  def test_a_pattern_finds_rubies_that_are_there_and_those_that_come
    token = "rblens-test-#{Random.urandom(12).unpack1("H*")}"
    wanted = [worker("alpha", token)]
    worker("gamma")
    running = agent("--match", token, "--max-size", "30KB")
    await_parts("alpha")
    wanted << worker("beta", token)
    await_parts("alpha", "beta")
    sleep 1.5
    assert_predicate stop(running), :success?
    assert_equal [wanted.sort, 6], [pids(report("ring")).sort, segments.size]
  end

  # The files stand in for the kernel's.
  def test_a_cgroup_and_those_within_it
    FileUtils.mkdir_p(scratch("group/inner"))
    File.write(scratch("group/cgroup.procs"), "#{worker("alpha")}\n#{background("sleep", "60")}\n")
    File.write(scratch("group/inner/cgroup.procs"), "#{worker("beta")}\n")
    worker("gamma")
    running = agent("--cgroup", "group", "--engine", "attach")
    await_parts("alpha", "beta")
    stop(running)
    assert_equal [%w[alpha beta], ""], [parts(report("ring")), File.read(scratch("log"))]
  end

  def test_attaching_keeps_to_a_limit_on_its_cost
    pid = worker("alpha").to_s
    rblens!("record", "--pid", pid, "--interval", "200us", "--max-overhead", "2%", "--duration", "4s", "-o", "a.rbl")
    found = report("a.rbl")
    timing { assert_operator found["overhead"], :<, 0.03 }
    assert_seamless found, pid.to_i, 0.15
    timing { assert_in_delta 0.5, total(found, "alpha") / found["duration"], 0.2 }
  end

  def test_wrong_options_are_refused
    own = ["--parent", worker("alpha").to_s, "--dir", "ring"]
    { %w[--dir ring] => /one of --parent, --cgroup and --match/, own.first(2) => /needs --dir/,
      %w[--cgroup none --dir ring] => /has no cgroup.procs/, %w[--match ( --dir ring] => /not a regular expression/,
      [*own, "--max-size", "big"] => /--max-size cannot be/, [*own, "--push", "ftp://host"] => /push needs a URL/,
      [*own, "--mode", "alloc"] => /samples time/ }.each do |options, message|
      assert_fails 2, message, "agent",
                   *options
    end
    assert_fails 1, %r{/dev/null/ring}, "agent", *own, "--dir", "/dev/null/ring"
  end
end
