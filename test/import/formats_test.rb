# frozen_string_literal: true

require "timeout"
require "zlib"
require_relative "../report/recordings"

# Reading other tools' formats: our own exports, files as people save them, and files that must be refused.
class ImportFormatsTest < RbLensTest
  include Recordings

  TEXT_FORMATS = %w[collapsed speedscope firefox].freeze

  def exported(format, script = SHOP)
    bytes = rblens!("export", recording(script), "--format", format).out.b
    bytes.start_with?("\x1F\x8B".b) ? Zlib.gunzip(bytes).b : bytes
  end

  def file(bytes, name = "no-extension")
    name.tap { File.binwrite(scratch(name), bytes) }
  end

  def totals(json)
    json["functions"].to_h { |row| [row["name"], row.values_at("self", "total")] }
  end

  def assert_refused(message, bytes)
    name = file(bytes)
    Timeout.timeout(20) { assert_fails 1, message, "report", name }
  end

  def test_each_export_reads_back_with_the_same_totals_gzipped_or_not
    [*TEXT_FORMATS, "pprof", "stackprof"].each do |format|
      [exported(format), Zlib.gzip(exported(format))].each do |bytes|
        assert_equal totals(report(recording)), totals(report(file(bytes))), format
      end
    end
    assert_equal report(recording), report(file(Zlib.gzip(File.binread(recording))))
  end

  def test_threads_states_lines_and_labels_survive_where_the_format_has_them
    %w[firefox pprof].each do |format|
      json = report(file(exported(format)))
      assert_equal states(report(recording), "worker"), states(json, "worker")
      assert_equal({ "12" => 0.4, "13" => 0.1 }, named(json["functions"], "Cart#total")["lines"])
    end
    assert_equal 0.4, weight(report(file(exported("pprof")), "--label", "job=Order"))
    assert_equal blame(report(recording)), blame(report(file(exported("firefox"))))
  end

  def test_a_file_without_times_gets_no_timeline
    assert_empty report(file(exported("pprof")))["gvl"]
    assert_fails 2, /time/, "report", file(exported("pprof")), "--from", "1s"
  end

  def test_every_reading_command_takes_them
    name = file(exported("stackprof"))
    assert_includes rblens!("export", "-", "--format", "collapsed", stdin_data: exported("pprof")).out,
                    "Cart#total 300000"
    assert_match(/^Cart#total.*\n500ms in all/, rblens!("annotate", name, "Cart#total").out)
    assert_includes rblens!("diff", name, recording).out, "No method changed beyond noise"
    assert_equal 6, weight(report(name, recording))
    assert_fails 1, /cannot merge/, "report", recording("process|1|cpu\nend|1", name: "cpu.rbl"), name
  end

  def test_a_bom_crlf_and_blank_lines_make_no_difference
    TEXT_FORMATS.each do |format|
      saved = "\xEF\xBB\xBF\r\n".b + exported(format).gsub("\n", " \r\n\r\n")
      assert_equal report(file(exported(format))), report(file(saved)), format
    end
  end

  def test_hostile_names_survive_collapsed_stacks_and_json
    script = "process|1\nthread|1\nsample|1|0|5|running|a%3B b 7;#{HOSTILE}\nend|5"
    %w[collapsed speedscope].each do |format|
      assert_equal [HOSTILE_JSON, "a; b 7"], totals(report(file(exported(format, script)))).keys
    end
  end

  def test_a_deep_stack_reads_back_and_a_deeper_one_is_refused
    assert_equal 10_000, report(file("#{(1..10_000).map { |n| "f#{n}" }.join(";")} 5"))["functions"].size
    assert_refused(/limit of 131,072 frames/, "#{"f;" * 140_000}f 5\n")
  end

  def test_damage_is_named
    assert_refused(/line 3 does not end in a space and a weight/, "a;b 1\n\na;c\n")
    assert_refused(/line 2 does not end/, "a;b 1\na;c -4\n")
    assert_refused(/as JSON: it is cut short/, exported("speedscope")[0, 200])
    assert_refused(/byte 9, on line 2, is out of place/, "{\"a\":1,\n}")
    assert_refused(/as Marshal: it is cut short/, exported("stackprof")[0, 200])
    assert_refused(/as pprof: it is corrupt or cut short/, exported("pprof")[0..-3])
    assert_refused(/gzipped, and is cut short/, Zlib.gzip(exported("pprof"))[0..-20])
    assert_refused(/in UTF-16. Save it as UTF-8/, "\uFEFFa;b 1\n".encode("UTF-16LE"))
    ['{"name": "a package"}', Marshal.dump([1]), "\0" * 10].each do |bytes|
      assert_refused(/is not an rblens recording, nor/, bytes)
    end
  end

  def test_deep_nesting_is_refused
    assert_refused(/128 levels of nesting/, "{\"a\":#{"[" * 1_000_000}")
    ["[\x06", "I", "e:\x06a", "o:\x06a\x06:\x06b"].each { assert_refused(/128 levels/, "\x04\x08#{_1 * 100_000}") }
  end

  def test_a_decompression_bomb_is_refused
    assert_refused(/unpacks to more than/, Zlib.gzip("a 1\n") + (Zlib.gzip("\n" * 10_000_000) * 1000))
    assert_refused(/gzipped twice/, Zlib.gzip(Zlib.gzip("a 1\n")))
  end

  def test_a_small_file_cannot_ask_for_endless_work
    name = "x" * 1_000_000
    frames = (1..50_000).to_h { [_1, { name: name }] }
    assert_refused(/for each of its bytes/, Marshal.dump(mode: :wall, frames: frames))
    assert_refused(/cut short/, "\x04\x08[\x04\xFF\xFF\xFF\x3F".b)
  end

  def test_an_endless_foreign_input_is_refused
    Timeout.timeout(20) { assert_fails 1, /is not an rblens recording/, "report", "/dev/zero" }
  end
end
