# frozen_string_literal: true

require_relative "support/export_test_case"

# Opens a file in speedscope itself.
class SpeedscopeTestCase < ExportTestCase
  private

  def open_in_speedscope(path)
    read_with("speedscope.js", %w[speedscope playwright-core], tool("chromium"), path).tap do |result|
      assert_empty result["problems"]
    end
  end

  def stacks_in_speedscope(path)
    open_in_speedscope(path)["profiles"].flat_map { |profile| profile["stacks"] }
  end
end

class SpeedscopeExportTest < SpeedscopeTestCase
  include SameTotals

  def test_each_thread_is_a_profile_and_the_focus_thread_is_open
    result = open_in_speedscope(export(scene(:shop, :wall), ".speedscope.json"))
    names = result["profiles"].map { |profile| profile["name"] }

    assert_equal "checkout (pid 100)", names[result["active"]]
    assert_equal ["resizer (Ractor 2) (pid 100)", "main (pid 200)"], names.last(2)
    assert_equal([10, 40], result["frames"].filter_map { |frame| frame["line"] if frame["name"] == "Cart#total" })
  end

  def test_a_deep_stack_is_not_repeated_for_each_sample
    profile = JSON.parse(File.read(export(scene(:deep), ".speedscope.json")))["profiles"].first

    assert_equal 2 * (Scenes::DEPTH - 1 + 30), profile["events"].size
  end

  def test_an_empty_profile_opens
    assert_empty stacks_in_speedscope(export(scene(:empty), ".speedscope.json"))
  end

  private

  def shown(files, unit)
    shown_by_stacks(stacks_in_speedscope(export(files, ".speedscope.json")), unit)
  end
end

class CollapsedExportTest < SpeedscopeTestCase
  include SameTotals

  def test_functions_of_one_name_share_a_line
    lines = File.readlines(export(scene(:shop, :wall), ".collapsed"), chomp: true)
    stacks = lines.map { |line| line.rpartition(" ").first }

    assert_includes lines, "Job#run;Cart#total 10000"
    assert_equal stacks.uniq, stacks
  end

  def test_rounding_keeps_the_total
    run = Recording.new
    run.thread("main")
    1000.times { |index| run.sample(0.0004, [run.ruby("method#{index}")]) }

    assert_equal(400, File.readlines(export([recorded(run)], ".collapsed")).sum { |line| Integer(line.split.last) })
  end

  def test_an_empty_profile_has_no_lines
    assert_empty File.read(export(scene(:empty), ".collapsed"))
  end

  private

  # The report gives the path of a file's body apart from its name.
  def shown(files, unit)
    path = export(files, ".collapsed")
    File.binwrite(path, File.binread(path).gsub(/(<main>|<top \(required\)>) \([^;\n]*\)/n, "\\1"))
    shown_by_stacks(stacks_in_speedscope(path), microsecond(unit))
  end

  def spelled(name)
    printable(name).gsub(";") { "\\x3B" }
  end

  # Each of a function's lines may be rounded the same way.
  def tolerance(_expected)
    2e-5
  end
end
