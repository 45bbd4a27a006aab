# frozen_string_literal: true

require_relative "support/export_test_case"

# The real stackprof command reads our dumps.
class StackprofExportTest < ExportTestCase
  include SameTotals

  def stackprof!(*arguments)
    run!(tool("stackprof"), *arguments).out
  end

  def shown(files, unit)
    dump = JSON.parse(stackprof!("--json", export(files, ".dump")), max_nesting: false)
    @tick = dump["interval"] * microsecond(unit)
    rows = dump["frames"].values.map { |frame| frame.values_at("name", "samples", "total_samples") }
    @stacks = 0
    raw = dump["raw"]
    @stacks += 1 while raw.any? && raw.shift(raw.first + 2)
    Shown.new(dump["samples"] * @tick, by_name(rows, @tick))
  end

  def spelled(name)
    printable(name)
  end

  # Each run of samples is rounded to whole intervals.
  def tolerance(_expected)
    @tick * (1 + Math.sqrt(@stacks))
  end

  def test_its_reports_of_methods_lines_and_stacks_work
    dump = export(workload(:split, :wall), ".dump")
    assert_match(/Mode: wall\(1000\).*Split#/m, stackprof!("--text", dump))
    assert_match(/callers:.*code:.*\d+ +\( *[\d.]+%\).*while/m, stackprof!("--method", "Truth.spin|Split", dump))
    samples = stackprof!("--stackcollapse", dump).lines.sum { |line| line.split.last.to_i }
    assert_equal stackprof!("--text", dump)[/Samples: (\d+)/, 1].to_i, samples
    assert_includes stackprof!("--d3-flamegraph", dump), "Split#"
  end
end
