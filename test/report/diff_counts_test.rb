# frozen_string_literal: true

require_relative "diff_sides"

# What `diff` makes of requests, spans and raises.
class DiffCountsTest < RbLensTest
  include DiffSides

  # A server that boots, and then waits 50 ms before each request. `marker` is its span, or nil for a label alone.
  def server(name, requests:, queries:, time: 600, marker: "action: Orders#index")
    lines = Array.new(requests) do |index|
      start = 1050 + (index * (time + 50))
      [sample(1, start - 50, 50, "idle", "accept@/g/gems/puma-8.0.2/a.rb:1:2;IO.select"),
       "#{sample(1, start, time, "running", "serve;index")}|route=Orders#index",
       *("span|1|#{start}|#{time}|#{marker}" if marker),
       *Array.new(queries) { |query| "span|1|#{start + (query * time / queries)}|0|sql: SELECT ?" }]
    end
    wall(name, [sample(1, 0, 1000, "running", "boot"), *lines.flatten], 1000 + (requests * (time + 50)))
  end

  def test_more_queries_for_each_request_trip_though_the_time_is_the_same
    ["action: Orders#index", "checkout", nil].each do |marker|
      before = server("before.rbl", requests: 12, queries: 30, marker: marker)
      [12, 6].each do |requests|
        after = server("after.rbl", requests: requests, queries: 50, marker: marker)
        assert_equal [["slower", true], ["faster", false]], [gate(before, after), gate(after, before)], marker
      end
      assert_includes compared(before, scratch("after.rbl"))["counts"],
                      { "kind" => "span", "name" => "sql: SELECT ?", "before" => 30, "after" => 50 }
    end
  end

  def test_more_requests_are_no_regression
    before = server("before.rbl", requests: 10, queries: 30)
    assert_equal ["same", false], gate(before, server("more.rbl", requests: 20, queries: 30))
    quicker = server("quicker.rbl", requests: 26, queries: 30, time: 200)
    assert_equal [["faster", false], ["slower", true]], [gate(before, quicker), gate(quicker, before)]
    assert_equal "request", compared(before, quicker)["per"]
    assert_equal [["index", "serve", 0.6, 0.2]], changes(before, quicker)
  end

  def test_one_sample_is_shared_among_the_requests_that_it_covers
    files = [20, 30].map do |time|
      spans = Array.new(600 / time) { |index| "span|1|#{index * time}|#{time}|request" }
      wall("#{time}.rbl", [sample(1, 0, 600, "idle", "fetch;IO#read"), *spans], 600)
    end
    assert_equal [["slower", true], [["fetch", nil, 0.02, 0.03]]], [gate(*files), changes(*files)]
  end

  def test_more_raises_trip_and_a_few_do_not
    few, some, many = [2, 5, 3000].map do |count|
      raised = "raise|1|0|500|#{count}|ArgumentError|#{frames("parse;Kernel#Integer")}"
      wall("#{count}.rbl", [sample(1, 0, 500, "running", "parse"), raised], 500)
    end
    assert_equal [["same", false], ["slower", true]], [gate(few, some), gate(few, many)]
    assert_match(/ 2 +3,000 +\+2,998 +ArgumentError\n +raised in parse \(a.rb:9\)/, rblens!("diff", few, many).out)
  end
end
