# frozen_string_literal: true

require_relative "support/export_test_case"

# The flame graph, in Chromium.
class FlamegraphExportTest < ExportTestCase
  include SameTotals

  ELEMENTS = %w[svg style rect text tspan g title foreignObject input script].freeze
  INNER_WIDTH = 1000 - 32

  def test_the_focus_thread_leads_and_idle_threads_are_one_line
    view, = views(export(scene(:shop, :wall), ".svg"))
    threads = view["boxes"].select { |box| box["depth"] == 1 }.sort_by { |box| box["x"] }

    assert_equal(["checkout (pid 100)", "resizer (Ractor 2) (pid 100)", "main (pid 100)", "main (pid 200)"],
                 threads.map { |box| box["name"] })
    assert_includes view["notes"]["folded"], "6 s in 2 threads that were idle throughout (sleeper-1"
    assert_equal "Job#run\n/app/job.rb:5\ntotal 112.02 ms (44%)", box(view, "Job#run")["tooltip"]
  end

  def test_zoom_search_and_reset
    first, zoomed, searched, reset = views(export(scene(:shop, :wall), ".svg"),
                                           "click:Node#visit", "search:VISIT", "press:Escape")

    assert_in_delta INNER_WIDTH, box(zoomed, "Node#visit")["width"], 2
    assert_equal 0, box(zoomed, "Queue#pop")["width"]
    assert_equal(["Node#visit"], searched["boxes"].select { |box| box["match"] }.map { |box| box["name"] }.uniq)
    assert_equal "Matched 23.6%", searched["notes"]["hint"]
    assert_equal first, reset
  end

  def test_a_click_on_a_change_of_a_diff_finds_its_boxes
    files = [30, 80].map do |time|
      run = Recording.new
      run.thread("main")
      10.times do |index|
        run.sample(92, [run.ruby("Page#part#{index}")])
        run.sample(time / 10, [run.ruby("Page#part#{index}"), run.ruby("Html#escape")])
      end
      FileUtils.cp(recorded(run), scratch("#{time}.rbl"))
      "#{time}.rbl"
    end
    rblens!("diff", *files, "-o", "diff.svg")
    view = views(scratch("diff.svg"), "change:1").last

    assert_equal ["30.rbl → 80.rbl", "Matched 8.0%"], view["notes"].values_at("title", "hint")
    assert_equal(["Html#escape"] * 10, view["boxes"].select { |box| box["match"] }.map { |box| box["name"] })
  end

  def test_it_says_when_boxes_are_left_out
    run = Recording.new
    run.thread("main")
    run.sample(1000, [run.ruby("Big#one")])
    run.sample(0.01, [run.ruby("Big#one"), run.builtin("(garbage collection)", :gc)], state: :gc)
    view, = views(export([recorded(run)], ".svg"))

    assert_equal(["all", "main", "Big#one"], view["boxes"].map { |box| box["name"] })
    assert_includes view["notes"]["left-out"], "Not drawn: 1 box under"
    assert_includes view["notes"]["legend"], "GC under 0.1%"
  end

  def test_c_frames_have_their_own_colour
    view, = views(export(with_c_frames, ".svg", "--all-threads"))
    share = 100 * native_seconds(with_c_frames) / expected_by(with_c_frames).total

    assert_in_delta share, Float(view["notes"]["legend"][/Native code ([\d.]+)%/, 1]), 1
  end

  def test_it_is_a_whole_picture_without_its_script
    path = export(scene(:hostile), ".svg")
    label = run!(tool("xmllint"), "--xpath", "string((//*[@id='boxes']//*[local-name()='text'])[3])", path)

    assert_equal "<main>", label.out.chomp
    assert_empty run!(tool("rsvg-convert"), "-o", scratch("picture.png"), path).err
  end

  def test_an_empty_profile_says_so
    assert_equal "No samples.", views(export(scene(:empty), ".svg")).first["notes"]["legend"]
  end

  private

  def views(path, *actions)
    result = read_with("flamegraph.js", ["playwright-core"], tool("chromium"), path, *actions)
    assert_empty result["problems"]
    assert_empty result["views"].first["elements"] - ELEMENTS
    result["views"]
  end

  def box(view, name)
    view["boxes"].find { |box| box["name"] == name }
  end

  # Rebuilds the stacks from where the boxes are: a box's caller is the one above it.
  def stacks_of(boxes)
    path = []
    boxes.each { |box| box["self"] = box["weight"] }
    nested = boxes.sort_by { |box| box.values_at("start", "depth") }.map do |box|
      path[box["depth"]..] = [box]
      path[-2]["self"] -= box["weight"] if path.size > 1
      [box, box["names"] = path.size > 2 ? (path[-2]["names"] - [box["name"]]) << box["name"] : []]
    end
    nested.map { |box, names| [names, box["self"]] }
  end

  def shown(files, unit)
    view, = views(export(files, ".svg", "--all-threads"))
    boxes = view["boxes"]
    whole = boxes.first["weight"]
    assert_operator boxes.map { |box| (box["width"] - (INNER_WIDTH.to_f * box["weight"] / whole)).abs }.max, :<, 1.1
    @left_out = view["notes"].fetch("left-out", "")[/\d+/].to_i * whole * unit / 10_000
    shown_by_stacks(stacks_of(boxes), unit)
  end

  # A memory profile is drawn by its bytes.
  def report(*arguments)
    super.tap do |json|
      next unless json["unit"] == "objects"

      json["functions"].each { |row| row.update("self" => row["self_bytes"], "total" => row["bytes"]) }
    end
  end

  def spelled(name)
    printable(name)
  end

  def tolerance(_expected)
    super + @left_out
  end
end
