# frozen_string_literal: true

require_relative "support/viewer_test_case"

# The viewer, in Chromium. Whatever is selected, it shows the numbers that the report has for the same filters.
class ViewerTest < ViewerTestCase
  def test_it_opens_on_the_findings_and_the_focus_thread_with_idle_threads_folded
    first, unfolded, dark = views(export(recording, ".html"), "click:text=Show 1 idle thread", "press:t")
    assert_equal [%w[main], reported(recording, "--thread", "main")], first.values_at("chosen", "selected")
    lanes = first["lanes"].map { |name| name.delete("\u00A0").strip }
    assert_equal ["Who held the GVL", "main", "spans", "worker", "spans", "Show 1 idle thread"], lanes
    assert_equal "reaper", unfolded["lanes"].last
    findings = report(recording)["findings"]
    refute_empty findings
    findings.zip(first["findings"]) { |finding, card| assert_includes card, finding["title"] + finding["text"] }
    refute_equal first["paper"], dark["paper"]
  end

  def test_zoom_search_and_the_other_directions
    _, zoomed, deeper, found, _, out, inverted, callers, callees =
      views(export(recording, ".html"), "box:2,0.2", "box:3,0.9", "search:cart", "press:Escape", "press:Escape",
            "press:i", "box:1,0.6", "press:e")
    assert_equal ["Cart#total", 500_000_000], zoomed["box"]
    assert_equal ["Cart#total", 500_000_000], deeper["box"], "its own time has no box"
    assert_equal reported(recording, "--thread", "main", "--focus", "Cart"), found["matched"]
    assert_equal [["all", 1_000_000_000]] * 2, [out["box"], inverted["box"]]
    assert_equal [["Cart#total", 300_000_000], ["Cart#total", 500_000_000]], [callers["box"], callees["box"]]
  end

  def test_the_keyboard_reaches_boxes_and_threads
    keys = %w[ArrowDown ArrowDown ArrowRight Enter c ArrowDown BracketRight a].map { |key| "press:#{key}" }
    shown = views(export(recording, ".html"), *keys)
    assert_equal(["<main>", "Cart#total", "Kernel#sleep", "Kernel#sleep", "Kernel#sleep", "<main>"],
                 shown[1..6].map { |view| view["box"].first })
    assert_equal [%w[worker], reported(recording)], [shown[7]["chosen"], shown[8]["selected"]]
  end

  def test_threads_states_labels_and_ranges_give_the_reports_numbers
    page = export(recording, ".html")
    shown = views(page, "press:2", "also:#lanes >> text=worker", "fill:#from=0.25", "fill:#to=0.72",
                  "click:#states >> text=Running Ruby", "pick:#labels select >> nth=0=job: Order", "press:Escape")
    filters = []
    [%w[--thread main], %w[--thread worker], %w[--from 250ms], %w[--to 720ms], %w[--state running],
     %w[--label job=Order]].zip(shown.drop(1)) { |more, view| assert_methods view, recording, *filters.concat(more) }
    assert_equal 400_000_000, shown.last["selected"]
  end

  def test_a_click_on_a_span_selects_its_time_and_a_wait_names_the_holder
    _, span, _, wait, summary = views(export(recording, ".html"), "point:2,0.45", "press:Escape", "point:1,0.6",
                                      "press:4")
    assert_equal [%w[0.4 0.5], 100_000_000], span.values_at("range", "selected")
    assert_match(/Waiting for the GVL.*worker held the GVL, in String#gsub/m, wait["tip"])
    assert_includes summary["rows"], [200_000_000, "worker", "Report#render"]
  end

  def test_dragging_over_a_real_recording_in_each_mode
    %i[wall cpu].each do |mode|
      file = workload(:gvl, mode).first
      _, _, view = views(export(file, ".html"), "press:2", "drag:1,0.8,0.5")
      from, to = view["range"].map { |seconds| "#{seconds}s" }
      assert_operator view["selected"], :>, 0
      assert_methods view, file, "--thread", view["chosen"].first, "--from", from, "--to", to
    end
  end

  def test_methods_sort_by_any_column
    _, by_self, by_total, by_name = views(export(recording, ".html"), "press:2", "click:th >> text=Total",
                                          "click:th >> text=Method")
    firsts = [by_self, by_total, by_name].map { _1["rows"][0][2] }
    assert_equal ["Kernel#sleep", "<main>", "(garbage collection)"], firsts
  end

  def test_source_is_embedded_only_on_request_and_a_changed_file_is_reported
    File.write(scratch("app.rb"), "def secret\n  sleep 0.1 # a password\nend\nsecret\n")
    rblens!("record", "-o", "app.rbl", "--", RbConfig.ruby, "app.rb")
    refute_includes File.read(export("app.rbl", ".html")), "a password"
    actions = ["press:2", "click:#methods >> text=Object#secret"]
    view = views(export("app.rbl", ".html", "--source"), *actions).last
    cost = nanoseconds(named(report("app.rbl")["functions"], "Object#secret")["lines"]["2"])
    assert_equal [[], [cost, "2", "  sleep 0.1 # a password"]], [view["warnings"], view["rows"][1].values_at(0, 2, 3)]
    File.write(File.join(FileUtils.mkdir_p(scratch("new")), "app.rb"), "def secret\n  sleep 0.2 # a password\nend\n")
    view = views(export("app.rbl", ".html", "--source-map", "#{scratch}=new"), *actions).last
    assert_match(/app\.rb differs from the file that was profiled/, view["warnings"].first)
  end

  def test_a_page_holds_nothing_of_what_a_filter_took_out
    assert_includes File.read(export(recording, ".html")), "Reaper#run"
    refute_match(/Reaper#run|reaper|Mail/, File.read(export(recording, ".html", "--label", "job=Order")))
  end

  def test_hostile_names_stay_text
    name = "</script><img src=x onerror=alert(1)><!--"
    coded = name.bytes.map { format("%%%02X", _1) }.join
    File.write(scratch("a.rb"), "#{name}\n")
    file = recording("fact|command|#{coded}\nprocess|1\nthread|1|#{coded}\nspan|1|0|500|#{coded}\n" \
                     "sample|1|0|500|running|#{HOSTILE};#{coded}@a.rb:1:1|#{coded}=#{coded}\n" \
                     "span|1|0|500|sql: #{coded}||#{coded}@a.rb:1:1\n" \
                     "request|1|0|500|http|#{coded}|#{coded}\nend|500|0|500|500")
    actions = ["box:2,0.5", "press:2", "press:3", "press:4", "press:5", "point:1,0.5", "point:2,0.5",
               "click:text=Show me", "open:search=#{coded}&labels=#{coded}&labels=#{coded}&tab=#{coded}&theme=#{coded}"]
    shown = views(export(file, ".html", "--source"), *actions)
    shown.each { assert_includes _1["text"], name }
    assert_includes shown[6]["tables"]["waterfall"].map { _1[3] }, "sql: #{name}"
    refute_includes shown.flat_map { _1["elements"] }, "img"
  end

  def test_deep_stacks_imports_objects_and_nothing_at_all
    deep = views(export(scene(:deep), ".html"), "press:i", "press:d", "search:Deep#leaf1").last
    assert_equal reported(scene(:deep).first, "--focus", "Deep#leaf1"), deep["matched"]
    collapsed = export(recording, ".collapsed")
    assert_methods views(export(collapsed, ".html"), "press:2").last, collapsed
    File.write(scratch("counts"), "main;price 300\n")
    counts = views(export(scratch("counts"), ".html"), "press:2").last
    assert_includes counts["text"], "300 samples in"
    refute_match(/\d ?[nuµm]?s\b|object/i, counts["text"])
    assert_equal weight(report(*scene(:shop, :alloc))),
                 views(export(scene(:shop, :alloc), ".html"), "click:[data-unit=objects]").last["selected"]
    presses = %w[c 2 3 4 BracketRight 1].map { "press:#{_1}" }
    empty = views(export(recording, ".html", "--thread", "nobody"), *presses).last
    assert_equal ["No samples are selected", 0], empty["box"]
  end
end
