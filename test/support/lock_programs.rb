# frozen_string_literal: true

# A program that is stuck behind a lock, and what every engine must say of it.
module LockPrograms
  # Two locks are taken on one line, and only that of "holder" has a waiter. "pool" waits for work.
  def hung_feeds(lock)
    <<~RUBY
      require "monitor"
      class Feed
        def initialize; @lock = #{lock}.new; @pipe = IO.pipe; end
        def fetch; @pipe[0].read(1); end
        def doze; sleep; end
        def guarded(name); @lock.synchronize { send(name) }; end
      end
      def named(name, &block)
        Thread.new(&block).tap { |thread| thread.name = name; sleep 0.001 until thread.stop? }
      end
      wanted, other, jobs = Feed.new, Feed.new, Queue.new
      named("before") { other.guarded(:doze) }
      named("holder") { wanted.guarded(:fetch) }
      named("after") { Feed.new.guarded(:doze) }
      named("waiter") { wanted.guarded(:fetch) }
      named("pool") { jobs.pop }
    RUBY
  end

  def lock_finding(report)
    report["findings"].find { |finding| finding["kind"] == "lock_wait" }&.fetch("text")
  end

  def assert_hung_holder(report)
    assert_match(/; holder held it, most in IO#read, called from Feed#fetch \(\S+:4\)/, lock_finding(report))
  end

  # For a recording that began after the threads had started, which takes CPU time.
  def assert_only_the_pool_is_idle(path)
    rblens!("export", path, "--format", "html", "-o", "stuck.html")
    idle = File.read(scratch("stuck.html")).scan(/"name": ?"(holder|waiter|pool)"[^{}]*?"idle": ?(true|false)/).to_h
    assert_equal({ "holder" => "false", "waiter" => "false", "pool" => "true" }, idle)
  end
end
