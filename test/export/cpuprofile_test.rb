# frozen_string_literal: true

require_relative "support/export_test_case"

# The cpuprofile export, in the model behind Chrome's DevTools.
class CpuprofileExportTest < ExportTestCase
  include SameTotals

  def test_threads_are_frames_at_the_root
    threads = open_profile(scene(:shop, :wall))["tree"].select { |name, _| name.start_with?("(thread ") }
    totals = threads.to_h { |name, _, total| [name, total.round(1)] }

    assert_equal 6, totals.size
    assert_in_delta 70.5, totals["(thread resizer (Ractor 2) (pid 100))"]
    assert_in_delta 25, totals["(thread main (pid 200))"]
  end

  def test_lines_count_from_zero
    places = open_profile(scene(:shop, :wall))["places"]

    assert_includes places, ["Job#run", "/app/job.rb", 4]
    assert_includes places, ["Queue#pop", "", -1]
  end

  def test_an_empty_profile_opens
    assert_empty open_profile(scene(:empty))["tree"]
  end

  private

  def open_profile(files)
    read_with("cpuprofile.js", ["@paulirish/trace_engine"], export(files, ".cpuprofile"))
  end

  def shown(files, unit)
    tree, chart = open_profile(files).values_at("tree", "chart").map do |rows|
      functions = by_name(rows.reject { |name, _| name.start_with?("(thread ") }, microsecond(unit) * 1000)
      Shown.new(functions.values.sum(&:first), functions)
    end
    assert_shows tree, chart
    chart
  end

  # Each of a function's samples may be rounded the same way.
  def tolerance(_expected)
    5e-5
  end
end
