# frozen_string_literal: true

require_relative "support/export_test_case"

# The pprof export, in `go tool pprof`.
class PprofExportTest < ExportTestCase
  include SameTotals

  def test_samples_carry_thread_state_fiber_and_user_labels
    path = export(scene(:shop, :wall), ".pb.gz")
    {
      "thread=^sleeper" => 6000, "state=^waiting$" => 30, "fiber=3" => 6, "job=Mailer" => 6, "label.state=CA" => 6,
      "pid=200" => 25, "ractor=2" => 70.5
    }.each do |tag, millis|
      assert_in_delta millis, top(path, "-tagfocus=#{tag}").sum { |row| row[1] } / 1e6, 0.001, tag
    end
  end

  def test_lines_have_their_own_weight
    rows = top(export(scene(:shop, :wall), ".pb.gz"), "-lines")

    assert_includes rows, ["Cart#total /app/cart.rb:13", 6_000_000, 6_000_000]
    assert_includes rows, ["Cart#total /app/cart.rb:12", 0, 12_000_000]
  end

  def test_a_wall_profile_has_cpu_time_too
    rows = top(export(scene(:shop, :wall), ".pb.gz"), "-sample_index=cpu")

    assert_in_delta expected_by(scene(:shop, :cpu)).total, rows.sum { |row| row[1] } / 1e9, 1e-6
  end

  def test_what_a_filter_drops_is_not_in_the_file
    raw = pprof("-raw", export(scene(:shop, :wall), ".pb.gz", "--thread", "resizer"))

    assert_includes raw, "Image#resize"
    refute_includes raw, "Cart#total"
  end

  def test_an_empty_profile_opens
    assert_includes pprof("-raw", export(scene(:empty), ".pb.gz")), "wall/nanoseconds"
  end

  private

  def pprof(*arguments)
    run!(tool("go"), "tool", "pprof", *arguments).tap { |run| assert_empty run.err.lines.grep_v(/as range/) }.out
  end

  def top(path, *options)
    table = pprof("-top", "-nodefraction=0", "-nodecount=1000", *options, "-unit=ns", path)
    table.scan(/^ *(\d+)(?:ns)? +\S+% +\S+% +(\d+)(?:ns)? +\S+%  (.*)$/).map do |flat, cumulative, name|
      [name, Integer(flat), Integer(cumulative)]
    end
  end

  def shown(files, unit)
    functions = by_name(top(export(files, ".pb.gz")), unit)
    Shown.new(functions.values.sum(&:first), functions)
  end

  def spelled(name)
    printable(name)
  end
end
