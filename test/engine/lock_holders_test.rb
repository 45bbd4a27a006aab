# frozen_string_literal: true

require_relative "../support/engine_helper"
require_relative "../support/lock_programs"

# A thread that waits for a Mutex or a Monitor names its holder.
class LockHoldersTest < RbLensTest
  include EngineHelper
  include LockPrograms

  %w[Mutex Monitor].each do |lock|
    define_method(:"test_the_holder_of_a_#{lock.downcase}_is_not_that_of_another_on_the_same_line") do
      recorded = record(code: "#{hung_feeds(lock)}sleep 0.4")
      assert_hung_holder recorded.report
    end
  end

  def test_the_holder_is_found_with_signals
    recorded = record("--scheduler", "signal", code: "#{hung_feeds("Mutex")}sleep 0.4")
    assert_hung_holder recorded.report
  end

  def test_a_lock_that_was_held_before_the_recording_began
    run!(RbConfig.ruby, "-I", File.join(BUILD, "lib"), "-rrblens", "-e",
         "#{hung_feeds("Mutex")}RbLens.profile { sleep 0.3 }.save('late.rbl')")
    assert_hung_holder report("late.rbl", "--thread", "waiter")
    timing { assert_only_the_pool_is_idle "late.rbl" }
  end

  def test_the_holder_changes_while_a_thread_waits
    recorded = record(code: <<~RUBY)
      LOCK = Mutex.new
      def brief; sleep 0.1; end
      def long; sleep 0.5; end
      def named(name, &block)
        Thread.new(&block).tap { |thread| thread.name = name; sleep 0.001 until thread.stop? }
      end
      named("first") { LOCK.synchronize { brief } }
      named("second") { RbLens.label(route: "Feeds#show") { LOCK.lock; long; LOCK.unlock } }
      LOCK.synchronize {}
    RUBY
    assert_match(/; second held it for the route Feeds#show, most in Kernel#sleep, called from Object#long \(\S+:3\)/,
                 lock_finding(report(recorded.path, "--thread", "main")))
  end
end
