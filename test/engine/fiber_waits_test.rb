# frozen_string_literal: true

require_relative "../support/engine_helper"

# Under a fiber scheduler, the time for which a thread sleeps in its event loop goes to the fibers that wait.
class FiberWaitsTest < RbLensTest
  include EngineHelper

  PRELUDE = <<~RUBY
    require #{File.join(ROOT, "test/support/timer_scheduler").dump}
    def slow; sleep 0.6; end
    def quick; sleep 0.2; end
    def parked; Fiber.yield; end
    def listen; Queue.new.pop; end
    Fiber.set_scheduler(TimerScheduler.new)
  RUBY

  def setup
    skip "it has no fiber scheduler" if RUBY_VERSION < "3.1"
  end

  def test_fibers_that_wait_together_share_their_threads_time
    report = record(code: PRELUDE + <<~RUBY).report
      Fiber.schedule { slow }
      Fiber.schedule { quick }
      Fiber.schedule { parked }
      Fiber.scheduler.run
    RUBY
    timing { assert_in_delta 0.5, total(report, "Object#slow"), 0.05 }
    timing { assert_in_delta 0.1, total(report, "Object#quick"), 0.05 }
    timing { assert_operator total(report, "Object#parked") + total(report, "IO.select"), :<, 0.05 }
    assert_match(/Kernel#sleep, called from Object#slow/, report.dig("findings", 0, "text"))
    assert_ticks_add_up report
  end

  def test_a_wait_has_its_fibers_labels_and_idle_connections_take_none_of_it
    path = record(code: PRELUDE + <<~RUBY).path
      listeners = Array.new(500) { Fiber.schedule { listen } }
      Fiber.schedule { RbLens.label(route: "slow") { slow } }
      Fiber.schedule { RbLens.label(route: "quick") { quick } }
      Fiber.scheduler.run
    RUBY
    slow = report(path, "--label", "route=slow")
    timing { assert_in_delta 0.5, total(slow, "Object#slow"), 0.05 }
    assert_equal [0, 0], [total(slow, "Object#quick"), total(slow, "Object#listen")]
  end

  def test_a_fiber_that_outlives_its_request_does_not_keep_it
    path = record(code: PRELUDE + <<~RUBY).path
      Fiber.schedule do
        token = RbLens.const_get(:Native).begin_request(false, "GET", nil)
        Fiber.schedule { slow }
        quick
        RbLens.const_get(:Native).end_request(token, "Feeds#show", nil)
      end
      Fiber.scheduler.run
    RUBY
    request = report(path, "--label", "route=Feeds#show")
    %w[Object#slow Object#quick].each { |name| timing { assert_in_delta 0.1, total(request, name), 0.05 } }
  end

  def test_requests_that_wait_together_each_have_their_whole_wait
    path = record(code: PRELUDE + <<~RUBY).path
      def request(name)
        token = RbLens.const_get(:Native).begin_request(false, name, nil)
        yield
        RbLens.const_get(:Native).end_request(token, nil, "200")
      end
      50.times { Fiber.schedule { request("Slow") { slow; slow } } }
      Fiber.schedule { request("Quick") { quick } }
      Fiber.scheduler.run
    RUBY
    slow, quick = %w[Slow Quick].map { |name| report(path, "--label", "route=#{name}") }
    timing { assert_in_epsilon 50 * 1.2, total(slow, "Object#slow"), 0.05 }
    timing { assert_in_delta 0.2, total(quick, "Object#quick"), 0.03 }
    assert_match(/Kernel#sleep, called from Object#slow/, report(path).dig("findings", 0, "text"))
    assert_ticks_add_up report(path)
  end

  def test_an_event_loop_within_a_request_counts_its_time_once
    path = record(code: PRELUDE + <<~RUBY).path
      token = RbLens.const_get(:Native).begin_request(false, "Feeds#show", nil)
      3.times { Fiber.schedule { quick } }
      Fiber.scheduler.run
      RbLens.const_get(:Native).end_request(token, nil, nil)
    RUBY
    request = report(path, "--label", "route=Feeds#show")
    timing { assert_in_delta 0.2, total(request, "Object#quick") + total(request, "IO.select"), 0.05 }
  end

  def test_a_sleep_outside_the_event_loop_is_the_threads_own
    report = record(code: "#{PRELUDE}fiber = Fiber.schedule { listen }; quick").report
    timing { assert_in_delta 0.2, total(report, "Object#quick"), 0.05 }
    timing { assert_operator total(report, "Object#listen"), :<, 0.02 }
  end
end
