# frozen_string_literal: true

require_relative "profiling"

# Bytes lead in what people read, while the JSON's unit and the weights of other tools' formats stay objects.
class BytesTest < RbLensTest
  include Profiling

  # Each pair is how many small objects to make, and how many Strings of 100 KB.
  def record(*amounts, every: 1)
    evaluate(<<~RUBY)
      def small(count); count.times { Object.new }; end
      def big(count); count.times { "x" * 100_000 }; end
      small(1); big(1)
      #{amounts.inspect}.each_with_index.map do |(few, large), i|
        RbLens.profile(mode: :alloc, every: #{every}, out: "\#{i}.rbl") { small(few); big(large) }
        "\#{i}.rbl"
      end
    RUBY
  end

  def diff(*arguments)
    JSON.parse(rblens!("diff", "--json", *arguments).out)
  end

  def test_a_few_large_objects_lead_every_table_and_the_flame_graph
    file, = record([20_000, 200])
    text = rblens!("report", file).out
    assert_match(/^Hot path.*\n.*\n(.*\n)*? +96\.\d% +20\.0 MB  Object#big/, text)
    assert_match(/^Hot methods.*: 20\.8 MB of objects\n.*\n +96\.\d% +20\.0 MB .* String#\*$/, text)
    assert_match(/20\.8 MB  .*app\.rb/, rblens!("report", file, "--by", "file").out)
    assert_match(/20\.0 MB .*def big/, rblens!("annotate", file, "app.rb").out)
    assert_match(/\| 96\.\d% \(20\.0 MB\) .*String#\*/, rblens!("export", file, "-f", "markdown").out)
    assert_match(/Object#big\n.*\ntotal 20\.0 MB \(96\.\d%\)/, rblens!("export", file, "-f", "flamegraph").out)
  end

  def test_the_json_and_other_tools_formats_still_count_objects
    file, = record([20_000, 200])
    json = report(file, "--by", "file")
    assert_equal "objects", json["unit"]
    assert_in_delta 400, total(json, "big"), 10
    assert_in_delta 20_400, json["groups"].first["total"], 50
    assert_in_delta 20_800_000, json["groups"].first["bytes"], 50_000
    assert_match(/String#\* 200$/, rblens!("export", file, "-f", "collapsed").out)
  end

  def test_a_diff_is_by_bytes_and_its_json_has_both_measures
    files = record([20_000, 20], [20_000, 100])
    assert_match(/\ASlower\. Memory went from 2\.8 MB to 10\.8 MB.* Objects went .*\+8\.0 MB  Object#big/m,
                 rblens!("diff", *files).out)
    json = diff(*files, "--by", "file")
    assert_equal %w[objects slower Object#big], [*json.values_at("unit", "verdict"), json["changes"].first["function"]]
    [json["changes"].first, json["groups"].first].each do |row|
      assert_in_delta 160, row["after"] - row["before"], 10
      assert_in_delta 8e6, row["bytes_after"] - row["bytes_before"], 2e4
    end
    assert_equal "faster", diff(*files.reverse)["verdict"]
    assert_includes rblens!("diff", *files, "-f", "flamegraph").out, "+8.0 MB"
  end

  def test_more_objects_still_trip_the_alarm_where_bytes_hardly_move
    before, same_bytes, more_bytes = record([2000, 1000], [4000, 1000], [4000, 1080])
    json = diff(before, same_bytes)
    assert_equal %w[slower Object#small], [json["verdict"], json["changes"].first["function"]]
    [same_bytes, more_bytes].each do |after|
      assert_equal 3, rblens("diff", before, after, "--fail-above", "20%").status.exitstatus
    end
  end

  def test_the_luck_of_sampling_a_large_object_is_no_change
    first, *others = record(*[[20_000, 100]] * 6, every: 100)
    changed = others.flat_map { |other| diff(first, other)["changes"].map { |change| change["function"] } }
    refute_includes changed, "Object#big"
  end
end
