# frozen_string_literal: true

require_relative "findings_support"

# Reports of servers: by request, across threads and processes.
class ServerReportTest < RbLensTest
  include FindingsSupport

  PUMA = "Puma#run@/gems/puma-7.0.0/lib/puma.rb:1:2"
  BOOT = "<main>@/gems/puma-7.0.0/bin/puma:0:1;Boot.run@/gems/boot-1.0/boot.rb:1:2"
  ACTION = "#{PUMA};Orders#index@/app/orders.rb:1"
  LOOP = "#{ACTION}:3;Array#each;block in Orders#index@/app/orders.rb:3:4"
  QUERY = "Adapter#exec@/gems/activerecord-8.1.0/lib/adapter.rb:1:2;PG::Connection#exec"

  # A request is [route, stretches]. A stretch is [milliseconds, state, stack, span, its labels]. Requests go to
  # `threads` threads in turn, which wait for work between them, beside a main thread that boots for two seconds.
  def server(requests, threads: 2)
    now = 2000
    lines = requests.each_with_index.flat_map do |(route, stretches), index|
      thread = 2 + (index % threads)
      start = now + 5
      now = start + stretches.sum(&:first)
      ["sample|#{thread}|#{start - 5}|5|idle|#{PUMA};Thread::Queue#pop", *timed(thread, start, route, stretches),
       "request|#{thread}|#{start}|#{now - start}|http|#{route}|200|route=#{route}"]
    end
    ["process|1", "thread|1||main", *Array.new(threads) { "thread|#{_1 + 2}|pool-#{_1}" },
     "sample|1|0|2000|running|#{BOOT}", *lines, "end|#{now}|0|#{now}|#{now}"].join("\n")
  end

  def kinds(findings)
    findings.map { |finding| finding["kind"] }
  end

  def timed(thread, now, route, stretches)
    stretches.flat_map do |time, state, stack, span, labels|
      place = "#{thread}|#{(now += time) - time}|#{time}"
      ["sample|#{place}|#{state}|#{stack}|route=#{route}", *("span|#{place}|#{span}|#{labels}|#{stack}" if span)]
    end
  end

  def found(*stretches, count: 10)
    report(recording(server([["orders", stretches]] * count)))["findings"]
  end

  def assert_first(kind, line, words, findings)
    assert_equal [kind, line, "orders"], findings.first.values_at("kind", "line", "group"), findings.first["text"]
    assert_match words, findings.first["text"]
    refute_includes kinds(findings), "io_wait"
  end

  def test_the_report_is_about_the_requests_and_not_about_boot_or_idle_threads
    path = recording(server([["orders", [[50, "running", "#{ACTION}:2"]]]] * 10))
    assert_equal [["Orders#index", 2, 0.5]], places(report(path)["findings"])
    text = rblens!("report", path).out
    assert_match(/^By route\n.*\n.* 10 +50ms +50ms +50ms +50ms +- +orders /, text)
    assert_includes text, "Hot methods in the requests and jobs: 500ms"
  end

  def test_a_librarys_thread_that_a_request_starts_is_not_its_time
    waiter = "thread|9|timeout\nwork|9|2005|50|0\n" \
             "sample|9|2005|50|idle|Timeout.run@/gems/timeout-1.0/t.rb:1:2;Thread::Queue#pop|route=orders\nend|"
    found = report(recording(server([["orders", [[50, "running", "#{ACTION}:2"]]]]).sub("end|", waiter)), "--by",
                   "route")
    assert_equal [0.05, %w[cpu_bound]], [found["groups"].first["total"], kinds(found["findings"])]
  end

  def test_n_plus_one
    query = [2, "idle", "#{LOOP};#{QUERY}", "sql: SELECT * FROM users WHERE id = $1", "association=Order#user"]
    assert_first "n_plus_one", 4, /same query 30 times in each request, to load Order#user.*FROM users.*includes/,
                 found(*[query] * 30)
    assert_empty kinds(found(*[query] * 4)) & %w[n_plus_one slow_query]
  end

  def test_slow_query_and_not_its_wait_for_the_gvl
    stack = "#{ACTION}:2;#{QUERY}"
    assert_first "slow_query", 2, /a query of 80ms 10 times.*SELECT 1/, found([80, "idle", stack, "sql: SELECT 1"])
    refute_includes kinds(found([80, "waiting", stack, "sql: SELECT 1"])), "slow_query"
  end

  def test_a_partial_in_a_loop_but_not_one_that_is_slow_by_itself
    render = "#{LOOP};View#render@/gems/actionview-8.1.0/lib/view.rb:1:2"
    assert_first "repeated_render", 4, %r{renders orders/_row 50 times in each request},
                 found(*[[1, "running", render, "view: orders/_row"]] * 50)
    refute_includes kinds(found(*[[9, "running", render, "view: orders/_row"]] * 50)), "repeated_render"
  end

  def test_calls_in_turn_name_the_loop_and_the_wrapper
    call = [20, "idle", "#{LOOP};Api.get@/app/api.rb:1:9;IO#wait_readable", "http: GET rates.test"]
    findings = found(*[call] * 5)
    assert_first "sequential_io", 4,
                 %r{5 HTTP calls in each request.*GET rates\.test, from Api\.get \(/app/api\.rb:9\)}, findings
    assert_in_delta 0.8, findings.first["seconds"]
    refute_includes kinds(found(call)), "sequential_io"
  end

  def test_a_pool_that_is_too_small
    wait = [60, "idle", "#{ACTION}:2;Pool#poll@/gems/ar-8.0/pool.rb:1:2;Thread::ConditionVariable#wait", "pool: db",
            "size=2"]
    findings = found(wait, [10, "running", "#{ACTION}:3"])
    assert_first "pool_wait", 2, /10 times for a connection from the pool db, of size 2/, findings
    refute_includes kinds(findings), "lock_wait"
  end

  def test_one_brief_wait_for_a_connection_is_no_finding
    wait = [1, "idle", "#{ACTION}:2;Thread::ConditionVariable#wait", "pool: db", "size=10"]
    path = recording(server([["orders", [wait, [2, "running", "#{ACTION}:3"]]]]))
    refute_includes kinds(report(path)["findings"]), "pool_wait"
  end

  def tail(*slow)
    usual = [10, "running", "#{ACTION}:2"]
    recording(server(Array.new(200) { |n| ["orders", [usual, *(slow if n % 50 == 49)]] }))
  end

  def test_the_tail_and_its_percentiles
    path = tail([600, "idle", "#{ACTION}:5;Kernel#sleep"])
    assert_first "tail_latency", 5, /usually takes 10ms, but its p99 is 610ms.* 4 of its 200 runs spend 600ms each/,
                 report(path)["findings"]
    assert_equal ["orders", 200, 4.4, 0.01, 0.01, 0.61, 0.61, 5],
                 report(path, "--by", "route")["groups"].first.values_at(*%w[name count total p50 p95 p99 max line])
  end

  def test_the_slowest_requests_are_listed_with_their_status_and_id
    requests = [10, 40, 20, 30].map { |time| ["orders", [[time, "running", "#{ACTION}:2"]]] }
    text = rblens!("report", recording(server(requests))).out
    assert_equal [%w[40ms r2], %w[30ms r4], %w[20ms r3]], text.scan(/^ +(\d+ms) +\S+  orders  200  (r\d)$/)
  end

  def test_waits_for_the_gvl_and_a_first_request_are_no_tail
    refute_includes kinds(report(tail([600, "waiting", "#{ACTION}:5;Kernel#sleep"]))["findings"]), "tail_latency"
    cold = server(Array.new(50) { |n| ["orders", [[n < 2 ? 900 : 10, "running", "#{ACTION}:2"]]] })
    refute_includes kinds(report(recording(cold))["findings"]), "tail_latency"
  end

  def test_in_mixed_traffic_each_route_gets_its_own_finding
    queries = [[2, "idle", "#{LOOP};#{QUERY}", "sql: SELECT 1"]] * 20
    path = recording(server([["orders", queries], ["search", [[90, "running", "#{ACTION}:7;Regexp#match?"]]]] * 10))
    assert_equal([%w[search slow_regexp], %w[orders n_plus_one]],
                 report(path)["findings"].map { _1.values_at("group", "kind") })
    assert_equal([0, 20], report(path, "--by", "route")["groups"].map { _1["queries"] })
  end

  def test_a_route_counts_as_queries_the_spans_that_diff_does
    names = ["sql: SELECT 1", "db.query: find", "SELECT 2", "query", "sqlite: open", "db pool: wait"]
    path = recording(server([["orders", names.map { |name| [2, "idle", "#{LOOP};#{QUERY}", name] }]] * 3))
    assert_equal([4], report(path, "--by", "route")["groups"].map { _1["queries"] })
  end

  def test_diff_compares_one_request_of_each_route_whatever_the_mix
    sides = [[40, 10, 20], [10, 40, 60]].each_with_index.map do |(orders, searches, cost), index|
      requests = ([["orders", [[20, "running", "#{ACTION}:2"]]]] * orders) +
                 ([["search", [[cost, "running", "#{PUMA};Search#run@/app/search.rb:1:2"]]]] * searches)
      recording(server(requests), name: "#{index}.rbl")
    end
    groups = JSON.parse(rblens!("diff", *sides, "--by", "route", "--json").out)["groups"]
    assert_equal [["search", 0.02, 0.06, true], ["orders", 0.02, 0.02, false]], groups.map(&:values)
  end

  def test_from_outside_a_pool_is_one_subject_and_is_grouped_by_the_apps_outermost_method
    text = server([["orders", [[50, "running", "#{ACTION}:2"]]]] * 12, threads: 4)
    path = recording("fact|engine|attach\n#{text.gsub(/^request.*\n/, "").gsub("|route=orders", "")}")
    assert_equal [["Orders#index", 2, 0.6]], places(report(path)["findings"])
    assert_equal([["Orders#index", 0.6]], report(path, "--by", "route")["groups"].map { _1.values_at("name", "total") })
  end

  def test_merged_profiles_are_summed
    paths = Array.new(4) do |n|
      stack = n.zero? ? "<main>@a.rb:0:1;Shop#export@a.rb:2:3" : "<main>@a.rb:0:1;Shop#search@a.rb:5:6"
      recording(script([n.zero? ? 200 : 150, "running", stack]).sub("process|1", "process|#{n + 1}|wall|#{n * 1000}"),
                name: "#{n}.rbl")
    end
    assert_equal ["Shop#search", 6, 0.45], places(report(*paths)["findings"]).first
  end
end
