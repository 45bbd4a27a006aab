# frozen_string_literal: true

require "monitor"
require_relative "../../test_helper"
require_relative "scenes"

# What the tests of the exports share: recordings, the readers' paths, and the comparison with the report.
class ExportTestCase < RbLensTest
  READERS = File.expand_path("../readers", __dir__)
  CACHE = Dir.mktmpdir("rblens-exports")
  CACHE_LOCK = Monitor.new
  Minitest.after_run { FileUtils.remove_entry(CACHE) }

  parallelize_me!

  # What a reader shows: the whole weight, and [self, total] by function name. All in seconds, or objects.
  # For the report, `shared` has the largest single total of each name that several functions have.
  Shown = Struct.new(:total, :functions, :shared)

  private

  # The files of one of the Scenes.
  def scene(name, *arguments)
    cached([name, *arguments].join("-")) do |directory|
      Scenes.public_send(name, *arguments).each_with_index do |recording, index|
        File.binwrite(File.join(directory, "#{index}.rbl"), run!(generator, stdin_data: recording.to_s).out)
      end
    end
  end

  # A real recording of a program in test/workloads.
  def workload(name, mode, *options)
    cached([name, mode, *options].join("-")) do |directory|
      rblens!("record", "--mode", mode.to_s, *options, "-o", File.join(directory, "0.rbl"), "--", RbConfig.ruby,
              File.join(ROOT, "test/workloads/#{name}.rb"), env: { "WORKLOAD_SECONDS" => "0.4" })
    end
  end

  def with_c_frames
    skip "C frames need Linux" unless RUBY_PLATFORM.include?("linux")
    workload(:no_gvl, :cpu, "--native")
  end

  def native_seconds(files)
    report(*files)["functions"].sum { |function| function["kind"] == "native" ? function["self"] : 0 }
  end

  def recorded(recording)
    scratch("own.rbl").tap { |path| File.binwrite(path, run!(generator, stdin_data: recording.to_s).out) }
  end

  def generator
    cached("generator") do |directory|
      modules = %w[test/c/export/make_recording src/base/* src/profile/tables src/format/{chunk,encoder}]
      sources = Dir[*modules.map { |name| "#{ROOT}/#{name}.c" }]
      run!("cc", "-std=c11", "-D_GNU_SOURCE", "-I#{ROOT}/src", *sources, "-lz", "-lm",
           "-o", File.join(directory, "generator"))
    end.first
  end

  def cached(name)
    directory = File.join(CACHE, name)
    CACHE_LOCK.synchronize { yield FileUtils.mkdir_p(directory).first if Dir[File.join(directory, "*")].empty? }
    Dir[File.join(directory, "*")].sort
  end

  # Exports by extension, and returns the path.
  def export(files, extension, *options)
    scratch("profile#{extension}").tap { |path| rblens!("export", *files, "-o", path, *options) }
  end

  # The command for a Node that can run the npm packages.
  def node(*packages)
    packages.each do |name|
      skip "#{name} is not installed: run npm ci" unless File.directory?(File.join(ROOT, "node_modules", name))
    end
    skip "the readers need Node 24 or later" if run!(tool("node"), "--version").out[/\d+/].to_i < 24
    tool("node")
  end

  # Runs a script of test/export/readers, and parses what it prints.
  def read_with(script, packages, *arguments)
    JSON.parse(run!(node(*packages), File.join(READERS, script), *arguments).out)
  end

  # Sums [name, self, total] rows by name.
  def by_name(rows, scale = 1)
    rows.group_by(&:first).transform_values do |same|
      [1, 2].map { |column| same.sum { |row| row[column] } * scale }
    end
  end

  # The self and total weights of stacks that are given as [names, weight].
  def shown_by_stacks(stacks, scale)
    rows = stacks.flat_map { |names, weight| names.uniq.map { |name| [name, name == names.last ? weight : 0, weight] } }
    Shown.new(stacks.sum(&:last) * scale, by_name(rows, scale))
  end

  # A name of the JSON report as the formats that are not JSON write it.
  def printable(name)
    name.gsub(/[\u0000-\u001F\u2028\uFFFF]/) { |letter| letter.bytes.map { |byte| format("\\x%02X", byte) }.join }
  end

  def expected_by(files)
    rows = report(*files)["functions"].map do |function|
      [function["name"].empty? ? "(unnamed)" : spelled(function["name"]), function["self"], function["total"]]
    end
    shared = rows.group_by(&:first).select { |_, same| same.size > 1 }.transform_values { |same| same.map(&:last).max }
    Shown.new(rows.sum { |row| row[1] }, by_name(rows), shared)
  end

  def spelled(name)
    name
  end

  # How far a reader's figure may be from the report's.
  def tolerance(_expected)
    2e-6
  end

  def assert_shows(expected, shown)
    assert_in_delta expected.total, shown.total, tolerance(expected.total), "the total"
    (expected.functions.keys | shown.functions.keys).each do |name|
      pairs = [expected, shown].map { |side| side.functions.fetch(name, [0, 0]) }.transpose
      allow_for_nesting(pairs.last, expected.shared&.[](name))
      %w[self total].zip(pairs) do |column, (wanted, actual)|
        assert_in_delta wanted, actual, tolerance(wanted), "#{column} of #{name[0, 80].inspect}"
      end
    end
  end

  # Functions of one name may call each other, as RubyGems' Kernel#require calls Ruby's. Taken by name, their total is
  # then anywhere from the largest of them to their sum.
  def allow_for_nesting(totals, largest)
    totals[0] = totals[1].clamp(largest, totals[0]) if largest
  end
end

# The tests that every format passes. The class says how to open the files' export, in `shown(files, unit)`, where
# `unit` is the report's unit for one nanosecond or object.
module SameTotals
  NANOSECOND = 1e-9

  def test_wall_time_matches_the_report
    assert_matches_report scene(:shop, :wall), "(marking)", "(lost)", "Kernel#sleep"
  end

  def test_cpu_time_matches_the_report
    assert_matches_report scene(:shop, :cpu), "(garbage collection)", "(lost)"
  end

  def test_objects_match_the_report
    files = scene(:shop, :alloc)
    assert_shows expected_by(files), shown(files, 1)
  end

  def test_hostile_names_stay_text
    assert_matches_report scene(:hostile), "</script><img src=x onerror=alert(1)>", "(9)", "日本語#メソッド😀"
  end

  def test_a_stack_of_ten_thousand_frames_is_whole
    assert_matches_report scene(:deep), "<main>", "Deep#leaf1"
  end

  def test_a_real_run_with_threads_matches_the_report
    assert_matches_report workload(:gvl, :wall), "Hog#crunch", "Victim#poll"
  end

  def test_a_real_run_with_gc_matches_the_report
    assert_matches_report workload(:gc, :cpu), "Collector#collect", "(garbage collection)"
  end

  def test_a_real_run_with_c_frames_matches_the_report
    assert_matches_report with_c_frames, "NoGvl#compress", "deflate"
  end

  private

  def assert_matches_report(files, *names)
    result = shown(files, NANOSECOND)
    assert_empty names - result.functions.keys
    assert_shows expected_by(files), result
  end

  # For a format that counts microseconds, but objects one by one.
  def microsecond(unit)
    unit == NANOSECOND ? 1e-6 : unit
  end
end
