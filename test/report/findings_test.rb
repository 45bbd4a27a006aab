# frozen_string_literal: true

require_relative "recordings"

# The rules behind the findings, on recordings whose every number is known.
class FindingsTest < RbLensTest
  include Recordings

  JOB = "Job#run@/app/job.rb:1:4"
  GEM = "#{JOB};Pdf.draw@/usr/lib/gems/prawn-2.5.0/lib/pdf.rb:7"

  # Each stretch is [milliseconds, state, stack], and they follow one another on the focus thread.
  def script(*stretches, more: "")
    now = 0
    samples = stretches.map { |time, state, stack| "sample|1|#{(now += time) - time}|#{time}|#{state}|#{stack}\n" }
    "process|1\nthread|1||main focus\n#{samples.join}#{more}end|#{now}|0|#{now}|#{now}"
  end

  def findings(*stretches, **more)
    report(recording(script(*stretches, **more)))["findings"].to_h { |row| [row["kind"], row["text"]] }
  end

  def test_waiting_is_told_apart_by_what_is_waited_for
    { "IO#read" => "io_wait", "Kernel#sleep" => "io_wait", "Thread::Mutex#lock" => "lock_wait",
      "Thread::Queue#pop" => "lock_wait" }.each do |method, kind|
      found = findings([600, "idle", "#{JOB};#{method}"], [400, "running", JOB])
      assert_equal [kind], found.keys
      assert_includes found[kind], "600ms, 60.0% of its time"
      assert_includes found[kind], "#{method}, called from Job#run (/app/job.rb:4)"
    end
  end

  def test_a_method_that_mostly_computes_without_the_gvl_is_not_waiting_for_io
    zlib = "#{JOB};Zlib.deflate"
    refute_includes findings([600, "native", zlib], [400, "idle", zlib]), "io_wait"
    assert_includes findings([400, "native", zlib], [600, "idle", zlib]), "io_wait"
  end

  def test_a_hot_gem_is_traced_to_the_apps_line
    stretches = [[300, "running", "#{GEM}:8"], [400, "running", "#{GEM}:9;String#gsub"], [300, "running", JOB]]
    assert_match(%r{70\.0% of that was in the gem prawn, entered most from Job#run \(/app/job\.rb:4\)},
                 findings(*stretches).fetch("cpu_bound"))
    assert_equal %w[cpu_bound], findings(*stretches).keys
    assert_match(/ 30\.0% +300ms +70\.0% +700ms +the gem prawn, 100\.0% from Job#run/,
                 rblens!("report", recording(script(*stretches))).out)
  end

  def test_gc_pressure_names_the_code_behind_it
    found = findings([200, "gc", "#{JOB};Array#dup;(garbage collection)"], [400, "running", JOB],
                     [400, "running", "#{GEM}:8"])
    assert_match(/200ms, 20\.0% .*set off in Array#dup, called from Job#run/, found.fetch("gc_pressure"))
    refute_includes findings([100, "gc", "#{JOB};(garbage collection)"], [900, "running", JOB]), "gc_pressure"
  end

  def test_one_method_dominates_from_half_of_the_time
    assert_match(/\APdf\.draw .*:8\) itself accounts for 600ms, 60\.0% .* comes from Job#run/,
                 findings([600, "running", "#{GEM}:8"], [400, "running", JOB]).fetch("dominant_method"))
  end

  def test_few_samples_come_first_and_silence_the_rest
    assert_match(/only 16 samples, so a share can be off by 25 points/, findings([16, "running", JOB]).values.first)
    refute_includes findings([16, "running", JOB]), "dominant_method"
    refute_includes findings([100, "running", JOB]), "few_samples"
  end

  def test_gvl_contention_names_the_holder_and_its_method
    found = findings([800, "waiting", JOB], [200, "running", JOB],
                     more: "thread|2|worker-2\nsample|2|0|744|running|Report#render@report.rb:40:41;String#gsub\n")
    assert_equal %w[gvl_contention], found.keys
    assert_includes found["gvl_contention"], "main waited 800ms for the GVL, 80.0% of its time; " \
                                             "for 93.0% of it worker-2 held it, most in Report#render (report.rb:40)."
  end

  def test_with_no_focus_the_longest_wait_is_reported
    script = "process|1\nthread|1||main\nthread|2|hog\nsample|1|0|700|waiting|a\nsample|1|700|300|running|a\n" \
             "sample|2|0|700|running|b\nsample|2|700|300|waiting|b\nend|1000|0|1000|1000"
    assert_equal %w[gvl_contention main], report(recording(script))["findings"].first.values_at("kind", "thread")
  end

  def test_the_text_opens_with_them
    first = report(recording)["findings"].first
    assert_includes rblens!("report", recording).out.lines[4], "#{first["title"]}: #{first["text"][0, 40]}"
  end
end
