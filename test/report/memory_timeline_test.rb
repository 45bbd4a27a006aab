# frozen_string_literal: true

require_relative "recordings"

# RSS, heap slots and GC counts over time, and the allocations of each route.
class MemoryTimelineTest < RbLensTest
  include Recordings

  MB = 1_000_000

  # Each row is [RSS, heap, malloced, files] in MB, and they are 100 ms apart.
  def process(rows, pid: 7, start: 0, series: 1, more: "")
    readings = rows.each_with_index.map do |(rss, heap, malloced, files), i|
      at = start + (i * 100)
      "memory|#{i * 100}|#{rss * MB}|#{files.to_i * MB}|#{heap * MB}|#{heap * 25_000}|9|#{at * 10}|" \
        "#{malloced.to_i * MB}|#{at / 100}|1\n"
    end
    length = (rows.size - 1) * 100
    "fact|series|#{series}\nprocess|#{pid}|wall|#{start}\nthread|1|t#{pid}|main\nsample|1|0|#{length}|idle|#{MAIN}\n" \
      "#{readings.join}#{more}end|#{length}|0|#{length}|#{length}\n"
  end

  def growth(rows)
    report(recording(process(rows)))["findings"].find { |finding| finding["kind"] == "rss_growth" }&.fetch("text")
  end

  def test_segments_in_several_files_are_one_timeline
    files = [recording(process([[90, 6], [60, 6], [70, 8]], start: 200), name: "b.rbl"),
             recording(process([[50, 4], [55, 4], [90, 6]]), name: "a.rbl")]
    memory, *others = report(*files)["memory"]
    assert_empty others
    assert_equal({ "pid" => 7, "peak_rss" => 90 * MB, "rss" => 70 * MB, "heap_bytes" => 8 * MB, "heap_slots" => 200_000,
                   "live_slots" => 9, "allocations" => 4000, "minor_gcs" => 4, "major_gcs" => 0 },
                 memory.reject { |key, _| key == "timeline" })
    assert_equal [[0, 0.1, 0.2, 0.2, 0.3, 0.4], [0, 1, 2, 2, 3, 4]], memory["timeline"].values_at("time", "minor_gcs")
    assert_includes rblens!("report", *files).out,
                    "Memory: RSS 50.0 MB to 70.0 MB, and 90.0 MB at 200ms; heap slots 100,000 to 200,000; 4 minor"
    later = report(*files, "--from", "250ms")["memory"].first
    assert_equal [70 * MB, 1, [0.3, 0.4]], [*later.values_at("peak_rss", "minor_gcs"), later["timeline"]["time"]]
  end

  def test_nothing_is_counted_between_two_recordings_of_a_process
    files = [0, 5000].map { |at| recording(process([[50, 4]] * 3, start: at, series: at), name: "#{at}.rbl") }
    assert_equal([[4, 4000]], report(*files)["memory"].map { |memory| memory.values_at("minor_gcs", "allocations") })
  end

  def test_each_process_has_its_own_and_a_filter_on_threads_chooses_among_them
    file = recording(process([[50, 4]] * 3) + process([[80, 4]] * 3, pid: 8, series: 2))
    assert_equal([8, 7], report(file)["memory"].map { |memory| memory["pid"] })
    assert_equal([7], report(file, "--thread", "t7")["memory"].map { |memory| memory["pid"] })
    assert_match(/^Memory of pid 8: RSS 80.0 MB;.*\nMemory of pid 7:/, rblens!("report", file).out)
  end

  def test_a_long_timeline_is_thinned_and_keeps_its_peak_and_its_ends
    rows = Array.new(3000) { |i| [i == 1234 ? 500 : 50, 4] }
    timeline = report(recording(process(rows)))["memory"].first["timeline"]
    assert_equal [250, 500 * MB, [0, 299.9]], [timeline["rss"].size, timeline["rss"].max, timeline["time"].minmax]
  end

  def test_growth_outside_the_heap_is_found_after_a_boot_that_grew_both
    boot = Array.new(10) { |i| [20 + (i * 16), 2 + (i * 4)] }
    text = growth(boot + Array.new(21) { |i| [164 + (i * 5), 38] } + ([[264, 38]] * 20))
    assert_match(/\ARSS grew steadily by 100.0 MB between 1s and 3s, while Ruby's heap did not. .*C code.*fragm/, text)
    assert_nil growth(boot + ([[164, 38]] * 20))
  end

  def test_growth_that_has_another_cause_is_not_blamed_on_c
    assert_nil growth(Array.new(20) { |i| [50 + (i * 10), 4 + (i * 5)] }), "the heap grew too"
    assert_nil growth(Array.new(20) { |i| [50 + (i * 10), 4, 0, i * 10] }), "a mapped file"
    assert_nil growth(Array.new(20) { |i| [i < 9 ? 50 : 250, 4, i < 9 ? 0 : 200] }), "one large String"
    assert_nil growth(Array.new(20) { |i| [i < 9 ? 50 : 250, i == 9 ? 150 : 4] }), "the heap gave its pages back"
    assert_nil growth(Array.new(20) { |i| [1000 + (i * 2), 4] }), "little beside its size"
    assert_nil growth(Array.new(20) { |i| [i < 9 ? 20 : 70, 4] }), "garbage that came and went between two readings"
    assert_match(/large Strings.*--mode retained/, growth(Array.new(20) { |i| [50 + (i * 10), 4, i * 10] }))
  end

  def test_the_table_of_retained_mode_is_not_blamed_on_c
    filling = process(Array.new(20) { |i| [200 + (i * 10), 100] }).gsub(/(?<=^memory\|)(\d+)(.*?)\|9\|/) do
      "#{Regexp.last_match(1)}#{Regexp.last_match(2)}|#{Regexp.last_match(1).to_i * 1000}|"
    end
    kinds = %w[wall retained].map { |mode| report(recording(filling.sub("wall", mode)))["findings"].map { _1["kind"] } }
    assert_equal([true, false], kinds.map { |found| found.include?("rss_growth") })
  end

  def test_a_route_has_its_mean_allocations_and_says_when_they_are_not_all_its_own
    requests = "request|1|0|10|http|A|200|route=A|||100\nrequest|1|10|10|http|A|200|route=A|||300\n" \
               "request|1|20|10|http|B|200|route=B|||7000|shared\nrequest|1|30|10|http|C|200|route=C\n"
    file = recording(process([[50, 4]] * 2, more: requests))
    groups = report(file, "--by", "route")["groups"].map do |row|
      row.values_at("name", "allocations", "allocations_shared")
    end
    assert_equal [["A", 200, false], ["B", 7000, true], ["C", nil, false]], groups.sort
    assert_match(/objects  name.*\n.* 200  A .*\n.* 7,000\* B .*\n.* -  C .*\n  \* With the objects of other threads/,
                 rblens!("report", file, "--by", "route").out)
    assert_equal 300, named(report(file, "--by", "route", "--from", "5ms")["groups"], "A")["allocations"]
  end
end
