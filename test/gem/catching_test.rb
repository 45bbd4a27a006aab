# frozen_string_literal: true

require_relative "profiling"

# Slow work is cut out of the shared history afterwards, and is as whole as work that had a recorder of its own.
class CatchingTest < RbLensTest
  include Profiling

  JOB = <<~RUBY
    def job(name, &work)
      RbLens::RequestProfiler.new(RbLens::Settings.current, :job, name).call(&work)
    end
  RUBY

  def catch_jobs(source, settings = "keep_if_slower_than: 0.2")
    run = run_gem("#{JOB}RbLens.configure(dir: 'kept', #{settings})\n#{source}")
    assert_equal ["", true], [run.err, run.status.success?]
    run.out
  end

  def kept(name = "Slow")
    paths = Dir.glob(scratch("kept/*-slow-job-#{name}.rbl"))
    assert_equal 1, paths.size
    paths.first
  end

  def spans(found)
    found.fetch("spans").transform_values { |span| span["count"] }
  end

  def assert_whole(found, *expected_parts)
    assert_equal expected_parts, parts(found)
    assert_empty found["samples"]["lost"].keys - %w[late unseen torn]
    main = found["threads"].find { _1["name"] == "main" }
    timing { assert_in_epsilon found["duration"], main["states"].values.sum, 0.05 }
  end

  def test_a_slow_job_has_its_spans_raises_and_threads_and_none_of_the_jobs_around_it
    catch_jobs(<<~RUBY)
      around = proc { RbLens.span("other") { gamma(0.02) }; Integer("x") rescue nil }
      5.times { job("Quick", &around) }
      job("Slow") do
        3.times { RbLens.span("own") { alpha(0.05) }; (raise KeyError rescue nil) }
        Thread.new { beta(0.1) }.join
      end
      5.times { job("Quick", &around) }
    RUBY
    found = report(kept)
    assert_whole found, "alpha", "beta"
    assert_equal({ "own" => 3 }, spans(found))
    assert_equal([["KeyError", 3]], found["raises"].map { _1.values_at("class", "count") })
    assert_equal({ "kind" => "job", "name" => "Slow", "reason" => "slow" }, found["metadata"])
  end

  def test_a_job_that_outlasts_the_history_is_whole
    catch_jobs('job("Slow") { alpha(0.1); 150_000.times { RbLens.span("step") { 1 } }; sleep 0.03; beta(0.1) }')
    found = report(kept)
    assert_whole found, "alpha", "beta"
    assert_equal({ "step" => 150_000 }, spans(found))
  end

  def test_a_job_is_whole_when_the_tables_are_replaced_during_it
    catch_jobs(<<~RUBY)
      job("Slow") { alpha(0.1); 10_000.times { |n| RbLens.span("%01000d" % n) { 1 } }; sleep 0.9; beta(0.1) }
      job("Next") { gamma(0.25) }
    RUBY
    assert_whole report(kept), "alpha", "beta"
    assert_whole report(kept("Next")), "gamma"
    assert_equal 10_000, contents(kept).scan(/0{990}\d{10}/n).size
  end

  # The thread that saves the first job starts, and waits for the GVL, during the second.
  def test_the_thread_that_saves_a_job_is_neither_lost_time_nor_a_finding_of_the_next
    catch_jobs(<<~RUBY, "keep_if_slower_than: 0.2, on_profile: proc {}")
      job("Slow") { alpha(0.25) }
      job("Next") { gamma(0.25) }
    RUBY
    found = report(kept("Next"), "--all-threads")
    assert_operator found["threads"].find { _1["name"] == "rblens" }.dig("states", "waiting"), :>, 0.05
    assert_equal ["cpu_bound"], found["findings"].map { _1["kind"] } - ["few_samples"]
    own = report(kept("Next"), "--thread", "rblens")["functions"].max_by { _1["self"] }
    assert_equal "(rblens)", own["name"]
  end

  def test_the_history_stays_bounded_while_a_job_hangs
    grown = catch_jobs(<<~RUBY, "keep_if_slower_than: 60")
      def size; File.read("/proc/self/status")[/VmRSS:\\s+(\\d+)/, 1].to_i * 1024; end
      Thread.new { job("Stuck") { sleep } }
      sizes = Array.new(4) { 300.times { job("Quick") { 1000.times { RbLens.span("step") { 1 } } } } && size }
      p sizes.last - sizes.first
    RUBY
    assert_operator Integer(grown), :<, 20_000_000 # the spans alone would take 43 MB
  end

  def test_the_holder_of_the_gvl_is_named_only_for_the_time_of_the_job
    catch_jobs(<<~RUBY)
      hog = Thread.new { job("Hog") { beta(0.6) } }
      alpha(0.3)
      job("Slow") { 3.times { sleep 0.001 } }
      hog.join
    RUBY
    found = report(kept, "--all-threads")
    waiter = found["threads"].find { _1["name"] == "main" }
    assert_operator waiter["states"].values.sum, :<=, found["duration"] + 0.011
    assert_match(/Hog/, found["findings"].first["text"])
  end

  def test_a_continuous_profile_beside_it_has_every_job
    catch_jobs(<<~RUBY)
      RbLens.continuous(dir: "all", rotate_every: 0.1)
      job("Quick") { alpha(0.05) }
      job("Slow") { beta(0.3) }
    RUBY
    assert_whole report(kept), "beta"
    assert_equal [%w[alpha beta], { "Quick" => 1, "Slow" => 1 }], [parts(report("all")), counts("job", "all")]
  end

  def test_a_forked_child_keeps_its_own_jobs_and_not_the_one_that_forked_it
    catch_jobs(<<~RUBY)
      child = job("Slow") { alpha(0.25); fork }
      job("Child") { beta(0.25) }.then { exit!(0) } unless child
      Process.wait(child)
    RUBY
    assert_whole report(kept), "alpha"
    assert_whole report(kept("Child")), "beta"
  end

  def test_none_is_dropped_when_every_job_is_slow
    catch_jobs('60.times { |n| job("J%d" % n) { alpha(0.002) } }', "keep_if_slower_than: 0.001")
    assert_equal 60, Dir.glob(scratch("kept/*")).size
  end

  def test_many_threads_with_forks_compactions_timeouts_and_other_profiles_keep_every_slow_job
    out = catch_jobs(<<~RUBY, "keep_if_slower_than: 0.02, interval: 0.0002, max_size: '1GB'")
      require "timeout"
      workers = Array.new(8) do |index|
        Thread.new do
          random = Random.new(index)
          60.times do |turn|
            job("Quick") { RbLens.span("%0900d" % random.rand(1e9)) { Array.new(50) { +"x" } } }
            next unless turn % 10 == 9

            job("Slow") { sleep 0.03; 200.times { RbLens.span("%0900d" % random.rand(1e9)) { 1 } } }
            (Timeout.timeout(0.001) { job("Quick") { sleep } } rescue nil)
            RbLens.profile { GC.respond_to?(:compact) && turn == 29 ? GC.compact : GC.start }
          end
        end
      end
      3.times { sleep 0.1; Process.wait(fork { job("Child") { sleep 0.03 }; exit!(0) }) }
      workers.each(&:join)
    RUBY
    assert_equal ["", 48, 3], [out, *%w[Slow Child].map { |name| Dir.glob(scratch("kept/*-#{name}.rbl")).size }]
    assert_equal 200, spans(report(Dir.glob(scratch("kept/*-Slow.rbl")).max)).size
  end

  def test_profiles_in_a_row_share_a_thread_that_then_ends
    out = catch_jobs(<<~RUBY, "keep_if_slower_than: 0, on_profile: ->(_) { $threads << Thread.current }")
      $threads = Queue.new
      used = Array.new(20) { job("Slow") { 1 }; $threads.pop.tap { |thread| Thread.pass until thread.stop? } }
      p used.uniq.size, used.map { |thread| thread.join(20) }.all?
    RUBY
    assert_equal "true\n", out.lines.last
    timing { assert_equal "1\n", out.lines.first }
  end

  def test_without_a_layout_a_long_block_that_asks_for_c_frames_goes_without
    found = evaluate("RbLens.profile(keep_if_slower_than: 0.1, native: true, duration: 1.5) { sleep 0.9; alpha(0.2) }",
                     env: { "RBLENS_WALKER" => "public" })
    assert_equal [%w[alpha], nil], [parts(found), found["native"]]
  end

  def test_a_slow_block_stops_at_its_duration
    found = evaluate("RbLens.profile(keep_if_slower_than: 0.1, duration: 1.2) { alpha(0.1); sleep 1.3; beta(0.1) }")
    assert_equal %w[alpha], parts(found)
    timing { assert_in_delta 1.2, found["duration"], 0.1 }
  end
end
