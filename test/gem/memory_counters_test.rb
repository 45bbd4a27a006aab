# frozen_string_literal: true

require_relative "profiling"

# The memory counters of real programs, against what those programs read themselves.
class MemoryCountersTest < RbLensTest
  include Profiling

  HOOKS = Gem::Version.new(RUBY_VERSION) >= Gem::Version.new("3.2")
  REQUEST = <<~RUBY
    N = RbLens.const_get(:Native)
    def request(name, job: false); token = N.begin_request(job, name, nil); yield; N.end_request(token, nil, "200"); end
    def make(count); count.times { Object.new }; end
  RUBY

  def allocations(key = "route")
    report("a.rbl", "--by", key)["groups"].to_h do |row|
      [row["name"], row.values_at("allocations", "allocations_shared")]
    end
  end

  def test_every_mode_follows_the_programs_own_counters
    reports = evaluate(<<~RUBY)
      [{ mode: :wall }, { mode: :cpu }, { mode: :alloc, every: 1000 }, { mode: :retained, every: 1000 }].map do |options|
        profile = RbLens.profile(**options) do
          before = GC.stat
          kept = Array.new(3) { sleep 0.08; "x" * 40_000_000 }
          2.times { GC.start(full_mark: false) }
          100_000.times { Object.new }
          sleep 0.4
          kept.each(&:clear)
          [GC.stat(:heap_available_slots), GC.count - before[:count]]
        end
        [profile.value, profile.to_h["memory"].first]
      end
    RUBY
    reports.each do |(slots, gcs), memory|
      assert_includes memory["timeline"]["heap_slots"].last(2), slots
      assert_includes gcs..(gcs + 1), memory["minor_gcs"] + memory["major_gcs"]
      assert_includes 100_000..101_000, memory["allocations"]
      assert_in_delta 1.2e8, memory["peak_rss"] - memory["rss"], 1e7 if RUBY_PLATFORM.include?("linux")
    end
  end

  def test_a_request_has_its_own_allocations_on_all_of_its_threads_and_fibers
    evaluate(<<~RUBY)
      #{REQUEST}
      RbLens.profile(out: "a.rbl") do
        other = Thread.new { request("other") { 20.times { make(20_000); Thread.pass } } }
        stranger = Thread.new { 20.times { make(30_000); sleep 0.001 } }
        request("mine") do
          10.times { make(1000); sleep 0.002 }
          Thread.new { Fiber.new { make(5000) }.resume }.join
          request("inline", job: true) { make(2000) }
          other.join
        end
        stranger.join
      end.value && nil
    RUBY
    counts = allocations.merge(allocations("job"))
    assert_equal [!HOOKS] * 3, counts.values.map(&:last)
    { "mine" => 17_000, "other" => 400_000, "inline" => 2000 }.each do |name, made|
      assert_includes made..(HOOKS ? made + 300 : 1_100_000), counts[name].first, name
    end
  end

  def test_the_objects_that_describe_a_span_are_not_the_requests
    skip "this Ruby counts for the whole process" unless HOOKS
    evaluate(<<~RUBY)
      #{REQUEST}
      payload = { sql: "SELECT a FROM b WHERE c = 1" }
      query = -> { RbLens::Notifications.call("sql.active_record".freeze, 1.0, 2.0, 1, payload); make(1) }
      query.call
      RbLens.profile(out: "a.rbl") { request("queries") { 1000.times { query.call } } }.value && nil
    RUBY
    assert_includes 1000..1100, allocations["queries"].first
  end

  # Ruby's count of live slots is then at times below zero, and reading it would allocate a Bignum inside the GC.
  def test_a_gc_beside_allocating_ractors_does_not_abort
    skip "before Ruby 3.4 reading a counter allocates nothing" if RUBY_VERSION < "3.4"
    assert_equal "wall", evaluate(<<~RUBY)["mode"]
      Warning[:experimental] = false
      def allocate; 300_000.times { Object.new }; end
      RbLens.profile do
        5.times do
          workers = Array.new(2) { Ractor.new { allocate } }
          allocate
          workers.each { |worker| worker.respond_to?(:value) ? worker.value : worker.take }
          2.times { GC.start }
        end
      end
    RUBY
  end

  def test_beside_a_ractor_a_count_is_marked_as_shared
    skip "this Ruby has no Ractors" unless defined?(Ractor)
    evaluate(<<~RUBY)
      #{REQUEST}
      Warning[:experimental] = false
      RbLens.profile(out: "a.rbl") do
        request("beside") { ractor = Ractor.new { 1000.times { Object.new } }; ractor.respond_to?(:value) ? ractor.value : ractor.take }
      end.value && nil
    RUBY
    assert allocations["beside"].last
  end

  def test_a_forked_child_has_its_own_timeline_and_requests
    pids = evaluate(<<~RUBY)
      #{REQUEST}
      RbLens.profile(out: "a.rbl", subprocesses: true, mode: :retained, every: 100) do
        [Process.wait(fork { sleep 0.01; request("child") { make(50_000) } }), Process.pid]
      end.value
    RUBY
    made = report("a.rbl")["memory"].to_h { |memory| memory.values_at("pid", "allocations") }
    assert_equal([true, false], made.values_at(*pids).map { |count| count >= 50_000 })
    assert_in_delta 50_000, allocations["child"].first, 300
  end
end
