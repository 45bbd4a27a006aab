# frozen_string_literal: true

require_relative "profiling"

# The binding that the integrations build on: requests, jobs, and the call sites of spans.
class RequestsTest < RbLensTest
  include Profiling

  HELPERS = <<~RUBY
    N = RbLens.const_get(:Native)
    def now; Process.clock_gettime(Process::CLOCK_MONOTONIC); end
  RUBY

  def record(source, before: "", options: "")
    evaluate("#{HELPERS}\n#{before}\nRbLens.profile(out: 'a.rbl'#{options}) do\n#{source}\nend.value")
  end

  def labelled(label, path = "a.rbl")
    parts(report(path, "--label", label))
  end

  def test_a_request_has_its_final_name_on_every_thread_and_fiber
    record(<<~RUBY)
      go = Queue.new
      stranger = Thread.new { token = go.pop; N.enter_request(token); gamma; N.leave_request(token); delta }
      token = N.begin_request(false, "GET", "secret-id")
      alpha
      Thread.new { Fiber.new { beta }.resume }.join
      N.leave_request(token)
      go << token
      stranger.join
      Thread.new { 2.times { |i| N.end_request(token, "Orders#\#{i}", "200") } }.join
      delta
    RUBY
    assert_equal %w[alpha beta gamma], labelled("route=Orders#0")
    assert_equal({ "http" => 1, "job" => 0 }, report("a.rbl")["requests"])
    assert_equal %w[alpha beta gamma], parts(report("a.rbl", "--slowest", "1"))
    refute_includes JSON.generate(report("a.rbl")["labels"]), "secret-id"
  end

  def test_the_innermost_request_has_the_time_and_the_outer_resumes
    seen = record(<<~RUBY)
      outer = N.begin_request(false, "GET", nil)
      inner = N.begin_request(true, "Mailer", nil)
      seen = [RbLens.label(a: 1) { N.current_request == inner }]
      alpha
      N.end_request(inner, nil, nil)
      seen << (N.current_request == outer)
      beta
      N.end_request(outer, "Orders#create", "201")
      N.enter_request(outer)
      gamma
      seen << N.current_request.nil?
    RUBY
    assert_equal [true] * 3, seen
    assert_equal [%w[alpha], %w[alpha beta]], [labelled("job=Mailer"), labelled("route=Orders#create")]
  end

  def test_fibers_of_one_thread_have_their_own_requests
    record(<<~RUBY)
      fibers = %i[alpha beta].map do |work|
        Fiber.new { token = N.begin_request(false, "GET", nil); Fiber.yield; send(work); N.end_request(token, work, nil) }
      end
      2.times { fibers.each(&:resume); gamma }
    RUBY
    assert_equal [%w[alpha], %w[beta]], [labelled("route=alpha"), labelled("route=beta")]
  end

  def test_objects_have_the_final_name
    record(<<~RUBY, options: ", mode: :alloc, every: 1")
      token = N.begin_request(false, "GET", nil)
      100.times { Object.new }
      N.end_request(token, "Late", nil)
    RUBY
    assert_includes names(report("a.rbl", "--label", "route=Late")), "Integer#times"
  end

  def test_a_span_has_its_call_site_and_its_own_labels
    record(<<~RUBY)
      def load_orders; N.mark("sql: a", now, now, { association: "Order#customer" }); end
      def charge; RbLens.span("charge") { raise "declined" }; end
      load_orders
      charge rescue nil
    RUBY
    assert_equal ["sql: a"], report("a.rbl", "--focus", "load_orders")["spans"].keys
    assert_equal ["charge"], report("a.rbl", "--focus", "Object#charge")["spans"].keys
    assert_equal ["sql: a"], report("a.rbl", "--label", "association=Order#customer")["spans"].keys
  end

  def test_a_profile_of_one_request_leaves_the_others_out
    evaluate(<<~RUBY)
      #{HELPERS}
      go = Queue.new
      other = Thread.new { N.begin_request(false, "Other", nil); go.pop; RbLens.span("theirs") { beta } }
      token = N.begin_request(false, "GET", nil)
      options = RbLens.const_get(:Options).new(out: "a.rbl")
      RbLens.const_get(:Session).new(options, {}, { about: token }).around do
        RbLens.span("mine") { alpha }
        go.close
        other.join
        N.end_request(token, "Mine", "200")
      end
    RUBY
    found = report("a.rbl")
    assert_equal [["mine"], 1, %w[alpha beta]], [found["spans"].keys, found["requests"]["http"], parts(found)]
    assert_equal %w[alpha], labelled("route=Mine")
  end

  def test_a_forked_child_does_not_count_its_parents_request
    seen = record(<<~RUBY, options: ", subprocesses: true")
      token = N.begin_request(true, "Forks", nil)
      Process.wait(fork do
        inherited = N.current_request
        N.end_request(N.begin_request(false, "Child", nil).tap { alpha }, nil, nil)
        N.end_request(token, nil, nil)
        exit(inherited.nil?)
      end)
      N.end_request(token, nil, nil)
      $?.success?
    RUBY
    assert seen
    assert_equal({ "http" => 1, "job" => 1 }, report("a.rbl")["requests"])
  end

  def test_a_request_across_segments_is_whole_and_a_stuck_one_survives_a_kill
    run_gem(<<~RUBY)
      #{HELPERS}
      RbLens.continuous(dir: "store", rotate_every: 0.2)
      Thread.new { N.name_request(N.begin_request(true, "?", nil), "Stuck"); sleep }
      def next_segments(count)
        wanted = Dir["store/*.rbl"].size + count
        alpha(0.01) until Dir["store/*.rbl"].size >= wanted
      end
      token = N.begin_request(false, "GET", nil)
      next_segments(2)
      N.end_request(token, "Late", "200")
      next_segments(3)
      Process.kill(:KILL, $$)
    RUBY
    found = JSON.parse(rblens("report", "--json", "store").out)
    assert_equal({ "http" => 1, "job" => 1 }, found["requests"])
    assert_equal [["Late"], ["Stuck"]], found["labels"].values_at("route", "job").map(&:keys)
    slowest = JSON.parse(rblens("report", "--json", "--slowest", "5", "store").out)
    assert_equal({ "http" => 1, "job" => 0 }, slowest["requests"])
  end
end
