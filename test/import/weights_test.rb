# frozen_string_literal: true

require "zlib"
require_relative "../test_helper"

# What each tool's times, counts and marks mean, on small files in that tool's form.
class ImportWeightsTest < RbLensTest
  def file(bytes, name = "profile")
    name.tap { File.binwrite(scratch(name), bytes) }
  end

  def own(bytes, key = "self")
    report(file(bytes))["functions"].to_h { [_1["name"], _1[key]] }.reject { |_, weight| weight.eql?(0) }
  end

  def assert_own(expected, bytes)
    got = own(bytes).reject { |_, weight| weight.zero? }
    assert_equal expected.keys.sort, got.keys.sort
    expected.each { |name, weight| assert_in_delta weight, got[name], 0.0021, name }
  end

  def stacks(bytes)
    rblens!("export", file(bytes), "--format", "collapsed").out.lines.map { _1.sub(/ \d+\n/, "") }.sort
  end

  # Each tick is a method, its time and its delta, in milliseconds.
  def stackprof(ticks, **more)
    names = ["order", *ticks.map(&:first)].uniq
    frames = names.each_with_index.to_h { |name, id| [id, { name: name, file: name[/Array/] ? "<cfunc>" : "a.rb" }] }
    raw = ticks.flat_map { |name,| [*(name[/Array/] ? [2, 0] : 1), names.index(name), 1] }
    Marshal.dump({ mode: :wall, interval: 1000, samples: ticks.size, frames: frames,
                   raw: raw, raw_timestamp_deltas: ticks.map { _1[2] * 1000 },
                   raw_sample_timestamps: ticks.map { _1[1] * 1000 } }.merge(more))
  end

  LONG_CALL = [["Array#sort", 1, 1], *(701..1000).map { ["price", _1, 1] }].freeze
  GC_NAME = "(garbage collection)"

  def test_stackprofs_long_call_has_its_time_whether_it_was_sampled_as_it_began_or_ended
    assert_own({ "Array#sort" => 0.7, "price" => 0.3 }, stackprof(LONG_CALL, missed_samples: 699))
    assert_equal(["order"], report("profile")["findings"].filter_map { _1["function"] })
    assert_own({ "order" => 0.7, "price" => 0.001 }, stackprof([["order", 700, 700], ["price", 701, 1]]))
  end

  def test_stackprofs_time_without_timestamps_is_lost_and_its_time_between_runs_is_left_out
    assert_own({ "Array#sort" => 0.001, "price" => 0.3, "(lost)" => 0.699 },
               stackprof(LONG_CALL, missed_samples: 699, raw_sample_timestamps: nil))
    assert_own({ "Array#sort" => 0.001, "price" => 0.3 }, stackprof(LONG_CALL))
  end

  def test_stackprofs_collections_have_their_time_but_not_that_of_the_call_around_them
    collection = [[GC_NAME, 11, 0], *[[GC_NAME, 11, 1]] * 9]
    assert_own({ "a" => 0.011, GC_NAME => 0.02 }, stackprof([["a", 10, 10], *collection, ["a", 32, 1]]))
    assert_own({ "Array#sort" => 0.49, GC_NAME => 0.011, "a" => 0.001 },
               stackprof([["Array#sort", 1, 1], *collection, ["a", 502, 1]], missed_samples: 490))
  end

  def test_stackprofs_cpu_ticks_are_the_kernels_and_leave_out_waits
    ticks = [*(1..50).map { ["a", _1 * 4, 4] }, ["b", 900, 700], *(1..24).map { ["b", 900 + (_1 * 4), 4] }]
    assert_own({ "a" => 0.2, "b" => 0.1 }, stackprof(ticks, mode: :cpu))
  end

  # A sample is 0 for `work` or 1 for `sleep`, its time and its count.
  def vernier(samples, markers)
    thread = { name: "main", stringArray: %w[work sleep a.rb <cfunc>], funcTable: { name: [0, 1], fileName: [2, 3] },
               frameTable: { func: [0, 1] }, stackTable: { frame: [0, 1], prefix: [nil, nil], category: [0, 1] },
               samples: %i[stack time weight].zip(samples.transpose).to_h,
               markers: { data: markers.map { { type: _1[0] } }, startTime: markers.map { _1[1] },
                          endTime: markers.map(&:last) } }
    JSON.generate(meta: { product: "Ruby/Vernier", interval: 1, categories: [{ name: "Ruby" }, { name: "Idle" }] },
                  threads: [thread])
  end

  def test_verniers_markers_time_its_waits_and_collections
    assert_own({ "sleep" => 1 }, vernier([[1, 1000, 100]], [["THREAD_SUSPENDED", 1000, 2000]]))
    assert_own({ "work" => 0.07, GC_NAME => 0.03, "sleep" => 1 },
               vernier([[0, 0, 3], [1, 150, 90]], [["GC_PAUSE", 20, 50], ["THREAD_SUSPENDED", 100, 1100]]))
    assert_equal({ "sleep" => 100 }, own(vernier([[1, 1000, 100]], [])))
    assert_equal "samples", report("profile")["unit"]
  end

  SLEEP = [{ name: "Kernel#sleep [c function]", relative_path: "(unknown)", absolute_path: nil },
           { name: "get", relative_path: "x.rb", absolute_path: "/gems/redis-5.0.0/lib/x.rb", lineno: 7 }].freeze

  def rbspy(samples, **more)
    lines = samples.map do |pid, milliseconds|
      time = { secs_since_epoch: 9, nanos_since_epoch: milliseconds * 1_000_000 }
      { trace: SLEEP, pid: pid, thread_id: 1, time: time, **more }
    end
    "rbspy02\n#{[{ sample_rate: 100 }, *lines].map { "#{JSON.generate(_1)}\n" }.join}"
  end

  def test_rbspys_raw_file_has_times_for_each_process_and_marks_c_methods
    samples = [10, 20, 30, 40, 500].flat_map { [[1, _1], [2, _1 + 1]] }
    assert_own({ "Kernel#sleep" => 1 }, Zlib.gzip(rbspy(samples)))
    assert_equal({ "Kernel#sleep" => "cfunc", "get" => "ruby" }, own(rbspy(samples), "kind"))
    assert_equal({ "7" => 1 }, own(rbspy(samples), "lines")["get"])
    assert_match(/redis/, rblens!("report", "profile", "--by", "gem").out)
    assert_own({ "Kernel#sleep" => 0.1 }, rbspy(samples, on_cpu: true))
    assert_equal({ "Kernel#sleep" => 2 }, own("rbspy00\n#{"#{JSON.generate(SLEEP)}\n" * 2}"))
  end

  def test_pf2s_samples_are_sorted_and_keep_only_the_c_frames_under_the_innermost_ruby
    functions = [[:ruby, "Array#sort"], [:ruby, "order", "a.rb"], [:native, "qsort"], [:native, nil],
                 [:native, "vm_exec_core"], [:native, "rb_f_load"], [:native, "main"]]
    samples = [3, 1, 2, 90].map do |n|
      { stack: [0, 1], native_stack: [3, 2, 4, 5, 4, 6], ruby_thread_id: 2**47, elapsed_ns: (2**63) + (n * 9_000_000) }
    end
    dump = Marshal.dump({ samples: samples, locations: Array.new(7) { { function_index: _1 } },
                          functions: functions.map { %i[implementation name filename].zip(_1).to_h } })
    assert_equal ["order;Array#sort;qsort"], stacks(dump)
    assert_own({ "qsort" => 0.036 }, dump)
    assert_equal %w[cfunc native ruby], own(dump, "kind").values.sort
    assert_fails 1, /not ruby or native/, "report", file(dump.sub("\vnative", "\vkernel"))
  end

  COUNTS = "# from staging, run 2\nmain;price 300\n#\n#<Class:Shop>#tax 100\n"

  def test_counts_stay_counts_in_every_reader
    assert_equal({ "price" => 300, "#<Class:Shop>#tax" => 100 }, own(COUNTS))
    assert_equal own(COUNTS.tr("\n", "\r")), own(COUNTS)
    assert_equal ["samples", "samples", 0], report("profile").values_at("mode", "unit", "duration")
    after = file(COUNTS.sub("300", "900"), "after")
    texts = [%w[report profile], ["diff", "profile", after],
             *%w[markdown graphviz].map { ["export", "profile", "-f", _1] }]
    texts.each do |command|
      assert_match(/\bsamples\b/i, rblens!(*command).out)
      refute_match(/\d ?[nuµm]?s\b|object/i, rblens!(*command).out)
    end
    %w[pprof firefox speedscope stackprof collapsed].each do |format|
      assert_equal own(COUNTS), own(rblens!("export", "profile", "-f", format).out), format
      assert_equal "samples", report("profile")["unit"], format
    end
  end

  def test_rbspys_collapsed_stacks_are_counts_with_places
    text = "get - /app/x.rb:7;Kernel#sleep [c function] - (unknown) 500000\n"
    assert_equal({ "Kernel#sleep" => 500_000 }, own(text))
    assert_equal(["/app/x.rb", { "7" => 500_000 }], %w[file lines].map { own(text, _1)["get"] })
  end

  def test_counts_under_a_require_are_not_objects
    text = "<main> - a.rb:1;Kernel#require [c function] - (unknown);<top (required)> - /gems/b-1.0/lib/b.rb:2 900\n"
    refute_match(/objects|0 B/, rblens!("report", file(text), "--by", "require").out)
    assert_fails 1, /only counts/, "diff", "profile", file("a 1000000\n", "times")
  end

  def test_a_heap_profile_of_terabytes_with_only_bytes
    int = ->(number) { number.digits(128).map { _1 | 128 }.tap { _1[-1] &= 127 }.pack("C*") }
    field = ->(number, text) { [(number << 3) | 2, text.bytesize, text].pack("CCa*") }
    bytes = [field[1, "\x08\x01\x10\x02"], field[2, "\x08\x01\x10".b + int[4 * (10**12)]],
             field[4, "\x08\x01#{field[4, "\x08\x01"]}"], field[5, "\x08\x01\x10\x03"],
             *["", "inuse_space", "bytes", "price"].map { field[6, _1] }].join
    assert_equal({ "price" => 4 * (10**12) }, own(bytes, "bytes"))
    assert_equal "retained", report("profile")["mode"]
  end

  def test_no_file_is_read_in_part
    { rbspy([[1, 1], [1, 2]])[0..-9] => /as rbspy: it is cut short/, "rbspy03\n" => /version is not/,
      "#{rbspy([[1, 1]])}oops\n" => /on line 4/, stackprof(LONG_CALL) * 2 => /more follows its end/,
      "#{Zlib.gzip("a 1\n")}b 2\n" => /gzipped, and is corrupt/, "Staging\na;b 1\n" => /line 1 does not end/,
      "# callgrind format\nversion: 1\n" => /does not hold the samples/ }.each do |bytes, message|
      assert_fails 1, message, "report", file(bytes)
    end
  end
end
