# frozen_string_literal: true

require "zlib"
require_relative "../test_helper"
require_relative "../support/peers"

# Files that the real stackprof and Vernier wrote give those tools' own totals.
class ImportPeersTest < RbLensTest
  include Peers

  WORK = <<~RUBY
    def leaf(count); i = 0; i += 1 while i < count; end
    def nest(depth); depth.zero? ? leaf(200_000) : nest(depth - 1); end
    def churn; Array.new(20_000) { |n| n.to_s }.sort; end
    def work; 12.times { nest(3); churn; sleep 0.002 }; GC.start; end
  RUBY

  # With Debian's Ruby and its stackprof.
  def stackprof(options, file = "a.dump")
    skip "ruby-stackprof is not installed" unless run_command("ruby", "-rstackprof", "-e0").status.success?
    File.write(scratch("app.rb"), WORK)
    run!("ruby", "-rstackprof", "-r./app", "-e", "StackProf.run(#{options}, out: '#{file}') { work; StackProf.sample }")
    Marshal.load(File.binread(scratch(file))) # rubocop:disable Security/MarshalLoad
  end

  def by_name(rows)
    rows.group_by(&:first).transform_values { |same| same.map { |row| row.drop(1) }.transpose.map(&:sum) }
  end

  def assert_stackprof_totals(dump, json, unit)
    theirs = by_name(dump[:frames].values.map { |frame| frame.values_at(:name, :samples, :total_samples) })
    ours = by_name(json["functions"].map { [_1["name"], (_1["self"] / unit).round, (_1["total"] / unit).round] })
    theirs["<main>"][1] /= 2 # it lists two frames of that name, one within the other
    assert_equal theirs.transform_values(&:first), ours.except("(truncated)", "(lost)").transform_values(&:first)
    theirs.each { |name, (_, total)| assert_equal total, ours.fetch(name).last, name }
    assert_equal dump[:samples], json["samples"]["recorded"]
  end

  # Raw samples weigh their times, which truth_test.rb checks.
  def assert_stackprof_methods(dump, json)
    assert_empty(json["functions"].map { _1["name"] } - dump[:frames].values.map { _1[:name] } - ["(lost)"])
    assert_includes json["functions"].map { _1["name"] }, "Object#leaf"
    assert_equal dump[:samples], json["samples"]["recorded"]
  end

  def test_stackprof_with_and_without_stacks_as_marshal_and_as_json
    { "mode: :wall, interval: 500" => 5e-4, "mode: :cpu" => 1e-3, "mode: :object, interval: 70" => 70.0,
      "mode: :custom" => 1.0 }.to_a.product([true, false]) do |(options, unit), raw|
      dump = stackprof("#{options}, raw: #{raw}")
      timed = raw && %i[wall cpu].include?(dump[:mode])
      timed ? assert_stackprof_methods(dump, report("a.dump")) : assert_stackprof_totals(dump, report("a.dump"), unit)
      File.write(scratch("a.json"), run!("stackprof", "--json", "a.dump").out)
      assert_equal report("a.dump"), report("a.json")
    end
  end

  def test_stackprofs_lines_kinds_and_misses_carry_over
    dump = stackprof("mode: :wall, interval: 200")
    json = report("a.dump")
    leaf = json["functions"].find { |row| row["name"] == "Object#leaf" }
    lines = dump[:frames].values.find { |frame| frame[:name] == "Object#leaf" }[:lines]
    assert_equal({ "1" => lines[1].first }, leaf["lines"].transform_values { |row| (row / 2e-4).round })
    assert_equal [scratch("app.rb"), 1, "ruby"], leaf.values_at("file", "line", "kind")
    assert_equal %w[cfunc gc ruby], json["functions"].map { |row| row["kind"] }.uniq.sort
    assert_equal dump[:missed_samples], json["samples"]["lost"].fetch("missed", 0)
    assert_match(/has totals but no stacks/, rblens!("report", "a.dump").out)
  end

  def test_any_object_in_stackprofs_metadata_is_passed_over
    objects = "[Time.now, 2**80, -1.5, /x/, 1..2, 3r, Process::Tms.new(1), String, Kernel, Hash.new(1), 'x'.b, " \
              "Object.new.extend(Comparable), :é, RuntimeError.new('x')]"
    dump = stackprof("mode: :wall, metadata: { a: (a = #{objects}), b: a }")
    assert_stackprof_totals dump, report("a.dump"), 1e-3
  end

  VERNIER_TOTALS = <<~RUBY
    require "vernier"
    require "vernier/parsed_profile"
    puts JSON.generate(Vernier::ParsedProfile.read_file(ARGV[0]).threads.to_h do |thread|
      sums = Hash.new { |hash, name| hash[name] = [0, 0] }
      thread.samples.zip(thread.weights) do |stack, weight|
        names = thread.stack_table.stack(stack).frames.map { |frame| frame.func.name }
        sums[names.first][0] += weight
        names.uniq.each { |name| sums[name][1] += weight }
      end
      [thread.data["name"], sums]
    end)
  RUBY

  # The median time from one of Vernier's samples to the next, in microseconds. On a busy machine Vernier misses
  # ticks, so the median is longer than its interval.
  def usual_gaps(name)
    gaps = JSON.parse(Zlib.gunzip(File.binread(scratch(name))))["threads"].flat_map do |thread|
      times, weights = thread["samples"].values_at("time", "weight")
      times.each_cons(2).zip(weights).map { |(before, after), weight| (after - before) * 1000 / weight }
    end.select(&:positive?).sort
    (gaps[(gaps.size - 1) / 2] - 1)..(gaps[gaps.size / 2] + 1)
  end

  NOT_SAMPLED = ["(garbage collection)", "(lost)"].freeze

  def test_verniers_threads_states_and_methods
    peer!(<<~RUBY)
      require "vernier"
      #{WORK}
      Thread.current.name = "boss"
      Vernier.profile(interval: 700, out: "a.json.gz") { Thread.new { work }.tap { _1.name = "helper"; work }.join }
    RUBY
    interval = report("a.json.gz")["interval"] * 1e6
    assert_includes usual_gaps("a.json.gz"), interval
    theirs = JSON.parse(peer!(VERNIER_TOTALS, "a.json.gz").out)
    %w[boss helper].each do |name|
      json = report("a.json.gz", "--thread", name)
      assert_equal theirs.fetch(name).keys.sort, (json["functions"].map { _1["name"] } - NOT_SAMPLED).uniq.sort
      assert_empty(%w[running waiting].reject { |state| json["threads"].first["states"][state].positive? })
    end
    assert_includes report("a.json.gz")["gvl"].map { |row| row.values_at("waiter", "holder") }, %w[boss helper]
  end

  def test_verniers_retained_bytes
    peer!('require "vernier"; def keep = $kept = Array.new(500) { "x" * 2000 }; ' \
          'Vernier.trace_retained(out: "a.json") { keep }')
    json = report("a.json")
    kept = json["functions"].find { |row| row["name"] == "Object#keep" }
    assert_equal ["retained", JSON.parse(peer!(VERNIER_TOTALS, "a.json").out).values.first["Object#keep"].last],
                 [json["mode"], kept["bytes"]]
    assert_in_delta 501, kept["total"], 5
  end
end
