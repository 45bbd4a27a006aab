# frozen_string_literal: true

require_relative "findings_support"

# The findings about waiting, their order, and how far each can be trusted.
class FindingsTest < RbLensTest
  include FindingsSupport

  def test_waiting_is_told_apart_by_what_is_waited_for
    { "IO#read" => "io_wait", "Kernel#sleep" => "io_wait", "Thread::Mutex#lock" => "lock_wait",
      "Thread::Queue#pop" => "lock_wait" }.each do |method, kind|
      found = findings([600, "idle", "#{JOB};#{method}"], [400, "running", JOB])
      assert_equal [kind, "dominant_method"], found.keys
      assert_includes found[kind], "600ms, 60.0% of its time"
      assert_includes found[kind], "#{method}, called from Job#run (/app/job.rb:4)"
    end
  end

  def test_a_method_that_mostly_computes_without_the_gvl_is_not_waiting_for_io
    zlib = "#{JOB};Zlib.deflate"
    refute_includes findings([600, "native", zlib], [400, "idle", zlib]), "io_wait"
    assert_includes findings([400, "native", zlib], [600, "idle", zlib]), "io_wait"
  end

  def test_a_wait_in_a_gem_has_the_gems_line_and_the_apps
    found = rows([900, "idle", "#{GEM}:8;IO#read"], [100, "running", JOB]).first
    assert_equal ["io_wait", "Pdf.draw", 8, 0.9], found.values_at("kind", "function", "line", "seconds")
    assert_equal({ "function" => "Job#run", "file" => "/app/job.rb", "line" => 4 }, found["entry"])
    assert_includes found["text"],
                    "called from Pdf.draw (prawn-2.5.0/lib/pdf.rb:8). Called through Job#run (/app/job.rb:4)"
  end

  def test_findings_are_ranked_by_what_one_change_could_save
    found = rows([300, "idle", "#{JOB};IO#read"], [250, "idle", "Job#run@/app/job.rb:1:5;IO#read"],
                 [450, "running", "#{GEM}:8"])
    assert_equal [["Pdf.draw", 8, 0.45], ["Job#run", 4, 0.3], ["Job#run", 5, 0.25]], places(found)
  end

  def test_waiting_for_a_cpu_is_not_computing
    starved = [1000, "running", JOB, 400]
    found = findings(starved)
    assert_equal %w[dominant_method cpu_starved], found.keys
    assert_match(/\Amain had the GVL and work to do, but no CPU, for 600ms, 60\.0% of its time/, found["cpu_starved"])
    assert_match(/60\.0% +600ms +holding the GVL, but waiting for a CPU\n +40\.0% +400ms +running Ruby/,
                 rblens!("report", recording(script(starved))).out)
    assert_equal %w[cpu_bound], findings([1000, "running", JOB, 900]).keys
  end

  def test_a_c_call_that_blocks_with_the_gvl_is_not_waiting_for_a_cpu
    refute_includes findings([700, "running", "#{JOB};SQLite3::Statement#step", 10], [300, "running", JOB, 300]),
                    "cpu_starved"
  end

  def test_doubt_leads_only_where_there_is_no_answer
    found = rows([16, "running", JOB])
    assert_equal([%w[cpu_bound low], ["few_samples", nil]], found.map { _1.values_at("kind", "confidence") })
    assert_includes found.first["text"], "This rests on only 16 samples."
    assert_match(/only 16 samples, so a share can be off by 25 points/, found.last["text"])
    assert_equal %w[few_samples], findings([4, "running", JOB]).keys
    assert_equal(%w[medium high], [99, 100].map { |time| rows([time, "running", JOB]).first["confidence"] })
  end

  def test_one_long_sample_makes_no_finding
    assert_equal %w[few_samples], findings([1000, "waiting", JOB], [2000, "running", JOB], ticks: 3).keys
  end

  def test_gvl_contention_names_the_holder_and_its_method
    found = findings([800, "waiting", JOB], [200, "running", JOB],
                     more: "thread|2|worker-2\nsample|2|0|744|running|Report#render@report.rb:40:41;String#gsub\n")
    assert_equal %w[gvl_contention dominant_method], found.keys
    assert_includes found["gvl_contention"], "main waited 800ms for the GVL, 80.0% of its time; " \
                                             "for 93.0% of it worker-2 held it, most in Report#render (report.rb:41)."
  end

  def test_a_holder_with_no_stack_is_given_no_method
    found = findings([800, "waiting", JOB], more: "thread|2|worker\nsample|2|0|800|running|(lost)\n")
    assert_includes found["gvl_contention"], "worker held it. "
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
