# frozen_string_literal: true

require_relative "support/export_test_case"

# The callgrind export, in callgrind_annotate.
class CallgrindExportTest < ExportTestCase
  include SameTotals

  def test_functions_of_one_name_and_file_stay_apart
    costs = costs(export(scene(:shop, :wall), ".callgrind"))

    assert_equal 6_000_000, costs["/app/cart.rb:Cart#total (line 10)"]
    assert_equal 4_000_000, costs["/app/cart.rb:Cart#total (line 40)"]
  end

  def test_source_lines_show_their_cost_and_their_calls
    File.write(scratch("app.rb"), "def run\n  work\n  1 + 1\nend\n")
    run = Recording.new
    run.thread("main")
    run.sample(3, [run.ruby("Object#run", "app.rb", 1, 2), run.builtin("Object#work")])
    run.sample(2, [run.ruby("Object#run", "app.rb", 1, 3)])
    listing = annotate(export([recorded(run)], ".callgrind"))

    assert_match(/  work\n *3,000,000 +=> \?\?\?:Object#work /, listing)
    assert_match(/^ *2,000,000 +1 \+ 1$/, listing)
  end

  def test_files_with_no_known_line_do_not_upset_the_reader
    File.write(scratch("top.rb"), "work\n")
    File.write(scratch("fast.so"), "machine code\n")
    run = Recording.new
    run.thread("main")
    %w[top.rb fast.so].each { |file| run.sample(1, [run.ruby("<top (required)>", file, 0, 0)]) }
    listing = annotate(export([recorded(run)], ".callgrind"))

    assert_match(/^ *1,000,000 +work$/, listing)
    refute_includes listing, "machine code"
  end

  def test_an_empty_profile_opens
    assert_includes annotate(export(scene(:empty), ".callgrind")), "PROGRAM TOTALS"
  end

  private

  def annotate(*arguments)
    run = run!(tool("callgrind_annotate"), "--threshold=100", "--show-percs=no", *arguments)
    assert_empty run.err
    run.out
  end

  # By "file:function", and "PROGRAM TOTALS".
  def costs(path, *options)
    rows = annotate(*options, path).split("-- Auto-annotated").first.scan(/^ *([\d,]+)  (.*)$/)
    rows.to_h { |cost, name| [name, Integer(cost.delete(","))] }
  end

  def shown(files, unit)
    path = export(files, ".callgrind")
    own = costs(path)
    inclusive = costs(path, "--inclusive=yes")
    total = own.delete("PROGRAM TOTALS")
    assert_equal total, inclusive.delete("???:(root)")
    rows = inclusive.reject { |place, _| place == "PROGRAM TOTALS" }.map do |place, cost|
      [place.sub(/\A(<internal:)?.*?:/, "").sub(/ \(line -?\d+\)\z/, ""), own.fetch(place, 0), cost]
    end
    Shown.new(total * unit, by_name(rows, unit))
  end

  def spelled(name)
    printable(name).sub(/\A /) { "\\x20" }
  end
end
