# frozen_string_literal: true

require_relative "support/export_test_case"

# The graphviz export, as dot draws it.
class GraphvizExportTest < ExportTestCase
  include SameTotals

  UNITS = { "s" => 1, "ms" => 1e-3, "µs" => 1e-6, "object" => 1, "objects" => 1 }.freeze
  LONGEST_NAME = 100

  def test_a_recursive_call_counts_once_in_a_sample
    calls = calls(draw(scene(:shop, :wall)))

    assert_equal " 40.01 ms", calls[["Node#visit", "Array#each"]]
    assert_equal " 15.01 ms", calls[["Node#visit", "Node#visit"]]
  end

  def test_a_large_graph_keeps_the_hot_and_made_up_functions_and_says_what_it_leaves_out
    run = Recording.new
    run.thread("main")
    callers = Array.new(200) { |index| run.ruby("Layer#{index}#call") }
    run.sample(1000, callers + [run.ruby("Hot#spot")])
    run.sample(0.001, callers + [run.builtin("(garbage collection)", :gc)], state: :gc)
    graph = draw([recorded(run)])

    assert_includes texts(graph).last, "Showing 80 of 202 functions"
    dashed = graph["edges"].select { |edge| edge["style"] == "dashed" }
    assert_equal(["(garbage collection)", "Hot#spot"], dashed.map { |edge| name_of(graph, edge["head"]) }.sort)
  end

  def test_an_empty_profile_opens
    assert_equal ["ruby shop.rb", "0 s of wall time, in 0 threads"], texts(draw(scene(:empty)))
  end

  private

  def draw(files)
    run = run!(tool("dot"), "-Tjson", export(files, ".dot"))
    assert_empty run.err
    JSON.parse(run.out)
  end

  # The lines of a label, as they are drawn.
  def texts(object)
    object["_ldraw_"].map { |operation| operation["text"] }.compact
  end

  def name_of(graph, index)
    texts(graph["objects"][index]).first
  end

  def calls(graph)
    graph["edges"].to_h { |edge| [[name_of(graph, edge["tail"]), name_of(graph, edge["head"])], texts(edge).first] }
  end

  def amount(text)
    number, unit = text.match(/([\d.]+) (\S+)/).captures
    Float(number) * UNITS.fetch(unit)
  end

  def shown(files, _unit)
    graph = draw(files)
    rows = graph["objects"].map { |node| texts(node).then { |lines| [lines[0], amount(lines[-2]), amount(lines[-1])] } }
    @partial = texts(graph).any? { |line| line.match?(/\AShowing \d+ of \d+ functions/) }
    Shown.new(amount(texts(graph)[1]), by_name(rows))
  end

  # Where the picture says that it leaves functions out, those that it shows under a name of their own must be right.
  def assert_shows(expected, shown)
    [expected, shown].each do |side|
      side.functions.select! { |name, _| shown.functions.key?(name) && !expected.shared.key?(name) } if @partial
    end
    super
  end

  def spelled(name)
    name.bytesize > LONGEST_NAME ? "#{name.byteslice(0, LONGEST_NAME)}…" : printable(name)
  end

  # Labels have two decimals.
  def tolerance(expected)
    super + (expected * 0.005)
  end
end
