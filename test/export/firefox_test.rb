# frozen_string_literal: true

require "zlib"
require_relative "support/export_test_case"

# The Firefox export, in profiler-cli, which is the Firefox Profiler's own code without its user interface.
class FirefoxExportTest < ExportTestCase
  include SameTotals

  PACKAGE = "@firefox-devtools/profiler-cli"

  def test_threads_are_named_and_the_focus_thread_is_selected
    threads = session(scene(:shop, :wall)) { all_threads }

    assert_equal(["checkout"], threads.select { |thread| thread["selected"] }.map { |thread| thread["name"] })
    assert_equal([["resizer (Ractor 2)", "100"], %w[main 200]],
                 threads.last(2).map { |thread| thread.values_at("name", "pid") })
    assert_equal 6, threads.map { |thread| thread["tid"] }.uniq.size
  end

  def test_idle_threads_are_hidden_unless_all_are_asked_for
    assert_equal [0, 1, 4, 5], parsed["meta"]["initialVisibleThreads"].sort
    assert_equal [0, 1, 2, 3, 4, 5], parsed("--all-threads")["meta"]["initialVisibleThreads"].sort
  end

  def test_frames_have_their_lines
    thread = parsed["threads"][1]
    names = thread["frameTable"]["func"].map { |func| thread["stringArray"][thread["funcTable"]["name"][func]] }
    frames = names.zip(thread["frameTable"]["line"])

    assert_equal([12, 13, 41], frames.filter_map { |name, line| line if name == "Cart#total" })
  end

  def test_markers_show_spans_gc_waits_fibers_and_labels
    markers = session(scene(:shop, :wall)) { ask("thread", "markers", "--list")["flatMarkers"] }

    assert_equal({ "render" => 60, "GC" => 12, "Waiting for the GVL" => 30, "Fiber 3" => 6, "Labels" => 6 },
                 markers.to_h { |marker| [marker["name"], marker["duration"].round] })
    assert_equal "state=CA, job=Mailer", markers.find { |marker| marker["name"] == "Labels" }["label"]
  end

  def test_categories_show_states_and_kinds_of_frame
    categories = session(scene(:shop, :wall)) do
      %w[t-0 t-1 t-4].flat_map do |thread|
        ask("thread", "samples", "--include-idle", "--thread", thread)["categoryBreakdown"]["categories"]
      end
    end
    millis = categories.group_by { |category| category["name"] }
                       .transform_values { |same| same.sum { |category| category["samples"] }.round(1) }

    assert_equal({ "Idle" => 40, "Running without the GVL" => 70.5, "Waiting for the GVL" => 30, "GC" => 12,
                   "C methods" => 40, "Libraries" => 20, "Ruby" => 12, "Unknown" => 5 }, millis)
  end

  def test_c_frames_have_their_own_category
    run = Recording.new
    run.thread("main")
    run.sample(30, [run.ruby("Page#parse"), run.builtin("Document.parse"), run.builtin("xmlParseChunk", :native)])
    categories = session([recorded(run)]) { ask("thread", "samples")["categoryBreakdown"]["categories"] }

    assert_equal([["Native code", 30]], categories.map { |category| [category["name"], category["samples"].round] })
  end

  def test_a_selection_within_a_long_sample_has_its_share
    rows = session(scene(:shop, :wall)) do
      ask("zoom", "push", "1,1.5")
      functions("t-2")
    end

    assert_in_delta 500, rows.assoc("Kernel#sleep")[1], 2
  end

  def test_cpu_mode_gives_the_timeline_cpu_time
    resizer = session(scene(:shop, :cpu)) { all_threads }[4]

    assert_in_delta 63.45, resizer["cpuMs"], 1
  end

  def test_an_empty_profile_opens
    assert_empty session(scene(:empty)) { functions("t-0") }
  end

  private

  def parsed(*options)
    JSON.parse(Zlib.gunzip(File.binread(export(scene(:shop, :wall), ".json.gz", *options))))
  end

  def cli(*arguments)
    @cli ||= [node(PACKAGE), File.join(ROOT, "node_modules", PACKAGE, "dist/profiler-cli.js")]
    env = { "PROFILER_CLI_SESSION_DIR" => scratch("s"), "PROFILER_CLI_NO_SYMBOLICATE" => "1" }
    run_command(*@cli, *arguments, "--session", "test", env: env)
  end

  def ask(*arguments)
    run = cli(*arguments, "--json")
    assert_predicate run.status, :success?, run.out + run.err
    JSON.parse(run.out)
  end

  def session(files)
    start_daemon(export(files, ".json.gz"))
    yield
  ensure
    cli("stop") if @cli
  end

  # `load` waits only half a second for its daemon, which on a busy machine is still starting.
  def start_daemon(path)
    run = cli("load", path)
    return if run.status.success?

    assert_match(/did not become ready|started but cannot be reached/, run.err)
    assert(60.times.any? { sleep(0.2) && cli("status").status.success? }, run.err)
  end

  def all_threads
    ask("thread", "list", "--sort", "index")["threads"]
  end

  # The plain "name" is cut at a "!", which the reader takes to follow a library's name.
  def functions(thread)
    ask("thread", "functions", "--include-idle", "--limit", "0", "--thread", thread)["functions"].map do |function|
      function.values_at("nameWithLibrary", "selfSamples", "totalSamples")
    end
  end

  # Thread by thread: when several are selected together, the reader drops their weights.
  def shown(files, unit)
    rows = session(files) { all_threads.flat_map { |thread| functions(thread["threadHandle"]) } }
    by_function = by_name(rows, unit == NANOSECOND ? 1e-3 : unit)
    Shown.new(by_function.values.sum(&:first), by_function)
  end
end
