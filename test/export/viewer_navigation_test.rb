# frozen_string_literal: true

require_relative "support/viewer_test_case"

# Finding one's way in the viewer: its address, the findings, folding, search and small screens.
class ViewerNavigationTest < ViewerTestCase
  SHOWN = %w[hash selected matched box range chosen pressed search rows].freeze

  # `main` once ran the method in which `hog` later holds the GVL, 100 lines below its first.
  CONTENTION = <<~SCRIPT
    process|700
    thread|1||main focus
    thread|2|hog
    sample|1|0|100|running|#{MAIN};Hog#crunch@hog.rb:3:4
    sample|1|100|700|waiting|#{MAIN};Kernel#sleep
    sample|1|800|200|idle|#{MAIN};Kernel#sleep
    sample|2|0|100|idle|Hog#crunch@hog.rb:3:4;Kernel#sleep
    sample|2|100|700|running|Hog#crunch@hog.rb:3:103
    sample|2|800|200|idle|Hog#crunch@hog.rb:3:103;Kernel#sleep
    end|1000|3|1000|1000
  SCRIPT

  def drawn_names(view)
    view["drawn"].first.map(&:first)
  end

  def contrast(*colours)
    lights = colours.map do |colour|
      channels = colour.scan(/\h\h/).map { (((_1.hex / 255.0) + 0.055) / 1.055)**2.4 }
      channels.zip([0.2126, 0.7152, 0.0722]).sum { |channel, share| channel * share } + 0.05
    end
    lights.max / lights.min
  end

  { chromium: "chromium", firefox: "firefox-esr" }.each do |name, browser|
    define_method("test_a_view_survives_a_reload_and_back_and_reset_undo_it_in_#{name}") do
      first, _, _, searched, inverted, reloaded, back, reset, _, _, waterfall, finding =
        views(export(store, ".html"), "click:#lanes >> text=001", "drag:1,0.2,0.7", "search:exec", "press:i", "reload:",
              "back:", "click:header >> text=Reset", "press:5", "click:#by-route >> text=index",
              "click:#by-request >> text=index", "click:#findings >> text=Show me", browser: browser)
      from, to = inverted["range"].map { "#{_1}s" }
      assert_equal reported(store, "--thread", "701", "--label", "user=ann", "--from", from, "--to", to),
                   inverted["selected"]
      assert_includes inverted["pressed"], "Inverted"
      [[inverted, reloaded], [searched, back], [first, reset]].each do |before, after|
        assert_equal before.slice(*SHOWN), after.slice(*SHOWN)
      end
      assert_equal([[500_000_000, 1, "view: index", "OrdersController#index orders.rb:5"],
                    [400_000_000, 8, "sql: SELECT 1", "OrdersController#index orders.rb:7"]],
                   waterfall["rows"].map { _1.values_at(0, 1, 3, 4) })
      assert_equal [true, 550_000_000, "7"], finding["line"].values_at(0, 1, 3)
      assert_includes drawn_names(first), "OrdersController#index"
    end
  end

  def test_a_mistyped_address_gives_the_first_view_and_a_backward_range_says_so
    junk = "tab=x&threads=9_x&states=7&request=99&unit=bytes&window=5_1&view=callers&root=99&method=-5&zoom=99_1&" \
           "line=1e9&finding=50&from=NaN&tables=by-method+99+x+y&labels=alone"
    first, mistyped, _, _, backward = views(export(recording, ".html"), "open:#{junk.sub("&labels=alone", "")}",
                                            "open:#{junk}", "open:from=700000000", "fill:#to=0.2")
    assert_equal first.values_at("selected", "box", "pressed"), mistyped.values_at("selected", "box", "pressed")
    assert_equal ["The range does not end after it begins. Swap its ends, or widen it."], backward["warnings"]
  end

  def test_show_me_goes_to_the_holders_line_and_drops_the_filters
    File.write(scratch("hog.rb"), "work\n" * 200)
    file = recording(CONTENTION)
    finding = report(file)["findings"].first
    assert_equal ["gvl_contention", 103], finding.values_at("kind", "line")
    view = views(export(file, ".html", "--source"), "click:#states >> text=Idle", "fill:#from=0.9", "search:sleep",
                 "size:390,800", "click:text=Show me").last
    assert_equal [%w[hog], ["", ""], ""], view.values_at("chosen", "range", "search")
    assert_equal [true, nanoseconds(finding["seconds"]), "103"], view["line"].values_at(0, 1, 3)
    assert_includes view["banner"], "main waited 700ms for the GVL, 70.0% of its time; for 100.0% of it hog held it"
  end

  def test_a_server_opens_on_its_requests_with_the_framework_folded_and_coloured_by_gem
    folded, unfolded, _, found = views(export(store, ".html"), "click:text=Unfold gems", "press:f", "search:Layer20")
    assert_equal reported(store, "--slowest", "100%"), folded["selected"]
    assert_empty ["+ Puma#run", "OrdersController#index", "+ Relation#load", "PG#exec"] - drawn_names(folded)
    assert_empty drawn_names(folded).grep(/Layer|Adapter/)
    assert_equal ["all", "Puma#run", "Layer0#call"], drawn_names(unfolded).first(3)
    assert_equal ["Layer20#call", 950_000_000], found["box"]
    fills = (folded["drawn"].first + unfolded["drawn"].first).to_h { |name, _, fill| [name, fill] }
    assert_equal fills["Layer0#call"], fills["Layer2#call"]
    assert_equal 4, fills.values_at("OrdersController#index", "+ Relation#load", "+ Puma#run", "PG#exec").uniq.size
    assert_equal ["The app", "activerecord"], folded["legend"].first(2)
  end

  def test_search_takes_a_regex_and_jumps_to_each_match
    _, _, regex, second, callers, _, plain, dark, focused =
      views(export(recording, ".html"), "box:2,0.2", "search:sleep$|^\\(marking", "press:n", "press:c", "press:d",
            "search:Integer#+", "press:t", "press:ArrowUp")
    assert_equal reported(recording, "--thread", "main", "--focus", 'sleep$|^\(marking'), regex["matched"]
    names = [regex, second, callers, plain].map { _1["box"].first }
    assert_equal ["Kernel#sleep", "(marking)", "(marking)", "Integer#+"], names
    assert_includes drawn_names(callers), "(garbage collection)"
    written = plain["drawn"].first + dark["drawn"].first
    written.each { |name, *colours| assert_operator contrast(*colours), :>, 4.5, name }
    assert_equal %w[none solid], [dark["focusMark"], focused["focusMark"]]
  end

  def test_small_screens_keep_the_graph_and_a_pools_threads_differ
    shown = views(export(store, ".html"), "size:500,800", "size:800,600", "size:390,800",
                  "click:text=Show 1 idle thread", "press:2", "press:3", "press:4", "press:5", "press:6")
    assert_equal "Memory", shown.last["lanes"].first
    shown.first(4).each { assert_operator _1["graphHeight"], :>=, 240 }
    assert_equal [0], shown.map { _1["overflow"] }.uniq
    assert_equal %w[001 002 main], shown[4]["laneEnds"]
  end
end
