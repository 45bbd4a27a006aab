# frozen_string_literal: true

require_relative "support/viewer_test_case"

# Each table of the viewer equals the report's, under the same filters.
class ViewerTablesTest < ViewerTestCase
  SPIKES = <<~RUBY
    KEPT = []
    a = Array.new(40) { "a" * 1_000_000 }
    b = RbLens.label(part: "b") { Array.new(30) { "b" * 1_000_000 } }
    c = Thread.new { Array.new(20) { "c" * 1_000_000 } }.value
    GC.start
    KEPT << a.last << b.last
    [a, b, c].each(&:clear)
  RUBY

  LEAK = <<~RUBY
    TABLE = Array.new(51) { "t" * 1_000_000 }
    SEEN = []
    sleep 0.2
    Thread.new { 300.times { SEEN << ("x" * 100_000) } }.join
  RUBY

  def sums(pairs)
    rows = pairs.group_by(&:first).map { |key, same| [same.sum { nanoseconds(_1.last) }, *key] }
    rows.select { _1.first.positive? }.sort
  end

  def assert_summary(tables, json, filters)
    states = json["threads"].flat_map { _1["states"].to_a }
    assert_equal sums(states).map(&:first), tables["by-state"].map(&:first).sort, filters
    holders = json["gvl"].map { [_1.values_at("holder", "function"), _1["seconds"]] }
    assert_equal sums(holders), tables["by-holder"].sort, filters
    assert_equal json["spans"].map { |name, sum| [sum["count"], nanoseconds(sum["seconds"]), name] }.sort,
                 tables["by-span"].map { _1.values_at(0, 1, 3) }.sort, filters
  end

  def assert_processes(rows, json)
    expected = json["memory"].map do |track|
      [track["timeline"]["rss"].first, *track.values_at("rss", "peak_rss", "heap_slots", "minor_gcs", "major_gcs"),
       track["pid"].to_s]
    end
    assert_equal expected, rows
  end

  def assert_groups(rows, file, key, filters)
    result = rblens("report", file, "--json", "--by", key, *filters)
    groups = result.err.include?("no sample has the label") ? [] : JSON.parse(result.out)["groups"]
    timed = groups.any? { _1["count"] }
    expected = groups.map do |group|
      times = %w[p50 p95 p99 max].map { nanoseconds(group[_1] || 0) }
      figures = timed ? [group["count"].to_i, *times, group["queries"].to_f] : []
      figures << group["allocations"].to_f if groups.any? { _1["allocations"] }
      [nanoseconds(group["total"]), group["name"], *figures, place(group)]
    end
    assert_equal expected.sort_by { _1[1] }, rows.sort_by { _1[1] }, [key, *filters]
  end

  def test_a_servers_summary_routes_and_jobs
    file = store
    selections = { "" => [], "request=-1" => %w[--slowest 100%], "request=1" => %w[--slowest 1],
                   "threads=1" => %w[--thread 701], "labels=user&labels=bob" => %w[--label user=bob],
                   "from=120000000&to=900000000" => %w[--from 120ms --to 900ms], "states=3" => %w[--state idle],
                   "states=0_2&threads=1" => %w[--state running,waiting --thread 701] }
    each_selection(file, %w[summary requests memory], selections) do |tables, filters, _|
      json = report(file, *filters)
      assert_summary tables, json, filters
      assert_processes tables["by-process"], json
      assert_groups tables["by-gem"].map { _1.values_at(0, 2, 3) }, file, "gem", filters
      assert_groups tables["by-label-0"], file, "user", filters
      %w[route job].each { assert_groups tables["by-#{_1}"], file, _1, filters } unless filters == %w[--slowest 1]
    end
  end

  def test_a_scripts_summary_and_a_holders_share_of_the_wait
    file = recording
    selections = { "threads=" => [], "threads=0" => %w[--thread main],
                   "threads=&labels=job&labels=Order" => %w[--label job=Order],
                   "threads=0&from=350000000" => %w[--thread main --from 350ms] }
    each_selection(file, %w[summary], selections) do |tables, filters, view|
      assert_summary tables, report(file, *filters), filters
      assert_groups tables["by-label-0"], file, "job", filters
      next unless filters.include?("main")

      share, time = rblens!("report", file, *filters).out.match(/(\S+%) +(\S+)  worker in Report#render/).captures
      assert_match(/#{time} \(#{share}\)\s+worker\s+Report#render/, view["text"])
    end
  end

  def test_a_span_that_is_named_like_a_suites_is_shown_outside_a_suite
    file = recording("process|1\nthread|1||main\nsample|1|0|100|running|#{LOAD}\nspan|1|0|50|file: upload\nend|100")
    each_selection(file, %w[summary], "threads=" => []) do |tables, _, _|
      assert_equal(["file: upload"], tables["by-span"].map { _1[3] })
    end
  end

  def test_from_outside_the_apps_outermost_method_stands_for_the_route
    file = recording("fact|engine|attach\n#{STORE.gsub(/^(request|span).*\n/, "")}")
    each_selection(file, %w[requests], "threads=&to=550000000" => %w[--to 550ms]) do |tables, filters, _|
      assert_equal 2, tables["by-entry"].size
      assert_groups tables["by-entry"], file, "route", filters
    end
  end

  def test_the_holders_in_a_real_recording
    file = workload(:gvl, :wall).first
    selections = { "threads=" => [], "threads=&states=2" => %w[--state waiting] }
    each_selection(file, %w[summary], selections) do |tables, filters, _|
      blamed = report(file, *filters)["gvl"].sum { nanoseconds(_1["seconds"]) }
      assert_in_delta blamed, tables["by-holder"].sum(&:first), 100
    end
  end

  def test_requests_are_listed_slowest_first_and_can_be_sorted_and_searched
    _, listed, sorted, found = views(export(store, ".html"), "press:5", "click:#by-request th >> text=Name",
                                     "search:Error|500")
    assert_equal [600_000_000, 0, "OrdersController#index", "200", "r1"], listed["tables"]["by-request"].first
    assert_equal([%w[r1 r4 r2 r3], %w[r3 r1 r2 r4], %w[r3 r2]],
                 [listed, sorted, found].map { |view| view["tables"]["by-request"].map(&:last) })
  end

  def test_a_suites_examples_as_labels
    file = recording(SUITE)
    each_selection(file, %w[summary], "threads=" => []) do |tables, filters, _|
      assert_groups tables["by-label-0"], file, "example", filters
    end
  end

  def test_the_peak_leads_to_its_line
    File.write(scratch("spike.rb"), "def read\n  Array.new(80) { 'x' * 1_000_000 }.tap { GC.start }.size\nend\nread\n")
    rblens!("record", "--mode", "retained", "--every", "1", "-o", "spike.rbl", "--", RbConfig.ruby, "spike.rb")
    first, source = views(export("spike.rbl", ".html"), "click:#by-peak td .link")
    expected = report("spike.rbl")["peak"]["sites"].map { _1.values_at("bytes", "objects", "bytes_at_end") }
    assert_equal(expected.first(5), first["tables"]["by-peak"].map { _1.first(3) })
    assert_equal "2", source["line"][3]
  end

  def test_the_peak_under_filters
    File.write(scratch("spike.rb"), SPIKES)
    rblens!("record", "--mode", "retained", "--every", "1", "-o", "spike.rbl", "--", RbConfig.ruby, "spike.rb")
    selections = { "" => [], "labels=part&labels=b" => %w[--label part=b], "to=1000" => %w[--to 1us],
                   "threads=1" => ["--thread", report("spike.rbl")["threads"].last["name"]] }
    rows = []
    each_selection("spike.rbl", %w[memory], selections) do |tables, filters, _|
      sites = report("spike.rbl", *filters).dig("peak", "sites").to_a
      rows << sites.map { [*_1.values_at("bytes", "objects", "bytes_at_end"), _1["class"].to_s] }.sort
      assert_equal rows.last, tables["by-peak"].map { _1.first(4) }.sort, filters
    end
    assert_equal 4, rows.uniq.size
  end

  def test_a_leaks_range_has_the_reports_bytes_and_classes
    File.write(scratch("leak.rb"), LEAK)
    rblens!("record", "--mode", "retained", "--every", "1", "-o", "leak.rbl", "--", RbConfig.ruby, "leak.rb")
    leaker = report("leak.rbl")["threads"].last
    from = (leaker["start"] * 1000).floor - 100
    selections = { "" => [], "from=#{from}000000" => ["--from", "#{from}ms"] }
    each_selection("leak.rbl", %w[memory], selections) do |tables, filters, view|
      json = report("leak.rbl", *filters)
      { "classes" => "by-class", "sites" => "by-site" }.each do |key, table|
        expected = json[key].map { _1.values_at("bytes", "objects", "class") }
        assert_equal expected.sort, tables[table].map { _1.first(3) }.sort
      end
      assert_equal json["classes"].sum { _1["bytes"] }, view["selected"]
      held = json["holders"].map { _1.values_at("bytes", "objects") }
      assert_equal held.sort, tables["by-chain"].map { _1.first(2) }.sort
      assert_match(filters.empty? ? /\ATABLE > Array of 51/ : /\ASEEN > Array of 300/, tables["by-site"][0][4])
      assert_includes view["lanes"].map { _1[/\S+/] }, leaker["name"]
      assert_includes view["text"], rblens!("report", "leak.rbl", *filters).out[/^Still alive, by class.*/]
      assert_match(/leak\.rb:#{filters.empty? ? 1 : 4}\z/, tables["by-site"][0][3])
    end
  end
end
