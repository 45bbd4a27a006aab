# frozen_string_literal: true

require_relative "profiling"

# keep_if_slower_than, and where kept profiles go.
class KeepingTest < RbLensTest
  include Profiling

  JOB = <<~RUBY
    def job(name = "Job", ask: nil, &work)
      watch = RbLens::RequestProfiler.new(RbLens::Settings.current, :job, name)
      watch.ask(ask) if ask
      watch.call(&work)
    end
  RUBY

  def kept(directory = "kept")
    Dir.glob("#{scratch(directory)}/*").sort
  end

  def run_jobs(source)
    run_gem(JOB + source).tap { |run| assert_predicate run.status, :success?, run.err }
  end

  def test_only_a_slow_block_is_saved
    quick, slow = evaluate(<<~RUBY)
      quick = RbLens.profile(keep_if_slower_than: 5, out: "quick.rbl") { alpha(0.001); 7 }
      slow = RbLens.profile(keep_if_slower_than: "100ms", out: "slow.rbl") { beta(0.15) }
      [[quick.kept?, quick.value], slow]
    RUBY
    assert_equal [false, 7], quick
    refute_path_exists scratch("quick.rbl")
    assert_equal [%w[beta], 0.01], [parts(slow), slow["interval"]]
    assert_equal %w[beta], parts(report("slow.rbl"))
  end

  def test_a_slow_job_among_quick_ones_has_only_its_own_time
    run = run_jobs(<<~RUBY)
      RbLens.configure(dir: "kept", keep_if_slower_than: 0.3)
      50.times { job { alpha(0.002) } }
      job("Slow") { beta(0.4) }
      50.times { job { gamma(0.002) } }
    RUBY
    assert_empty run.err
    assert_match(/-\d+ms-slow-job-Slow\.rbl\z/, kept.join("\n")[/\A.*\z/])
    found = report(kept.first)
    assert_equal [%w[beta], "job Slow", %w[Slow]], [parts(found), found["command"], found["labels"]["job"].keys]
    timing { assert_in_epsilon found["duration"], total(found, "beta"), 0.1 }
    assert_equal found["samples"]["expected"], found["samples"]["recorded"] + found["samples"]["lost"].values.sum
  end

  def test_the_callback_runs_off_the_jobs_thread_and_before_the_exit
    run = run_jobs(<<~RUBY)
      gate = Queue.new
      RbLens.configure(one_in: 1, on_profile: lambda { |profile, about|
        gate.pop
        p [Thread.current == Thread.main, profile.kept?, *about.values_at(:name, :reason, :path), about[:error].message]
      })
      begin; job { raise "boom" }; rescue RuntimeError => e; puts e.message; end
      gate << 1
    RUBY
    assert_equal %(boom\n[false, true, "Job", :picked, nil, "boom"]\n), run.out
    refute_path_exists scratch("tmp")
  end

  def test_a_callback_that_hangs_costs_profiles_and_not_jobs
    run = run_jobs("RbLens.configure(one_in: 1, on_profile: ->(_) { sleep }); 20.times { job {} }; " \
                   "p Thread.list.size; $stdout.flush; exit!(0)")
    assert_equal "17\n", run.out
    assert_equal 4, run.err.scan('the profile of "Job" was dropped').size
  end

  def test_the_directory_keeps_the_newest_under_its_cap_and_leaves_other_files
    FileUtils.mkdir_p(scratch("kept"))
    File.write(scratch("kept/0-mine.rbl"), "x" * 50_000)
    run_jobs('RbLens.configure(dir: "kept", max_size: "5KB"); ' \
             '40.times { |n| job("J%d" % n, ask: true) { sleep 0.002 } }')
    mine, *ours = kept
    assert_equal 50_000, File.size(mine)
    assert_includes(3000..5000, ours.sum { File.size(_1) })
    assert_equal(((40 - ours.size)..39).map { "J#{_1}" }, ours.map { _1[/J\d+(?=\.rbl)/] })
  end

  def test_a_long_profile_is_as_old_as_its_end
    run_jobs(<<~RUBY)
      RbLens.configure(dir: "kept", max_size: "5KB")
      job("Long", ask: true) { 30.times { job(ask: true) { sleep 0.002 } }; sleep 0.02 }
      2.times { job(ask: true) { sleep 0.02 } }
    RUBY
    assert_equal [1, true], [kept.grep(/Long/).size, kept.size < 30]
  end

  def test_jobs_and_continuous_segments_share_one_cap
    run_jobs(<<~RUBY)
      RbLens.continuous(dir: "kept", max_size: "30KB", rotate_every: 0.1)
      RbLens.configure(dir: "kept")
      300.times { job(ask: true) { sleep 0.004 } }
    RUBY
    assert_equal [true, true], [kept.grep(/rblens-\d+T/).any?, kept.grep(/asked/).any?]
    assert_operator kept.sum { File.size(_1) }, :<=, 30_000
  end

  def test_a_report_of_a_shared_directory_counts_time_once
    run_jobs('RbLens.continuous(dir: "kept"); RbLens.configure(dir: "kept"); job(ask: true) { alpha(0.2) }')
    assert_equal total(report(*kept.grep(/rblens-\d+T/)), "alpha"), total(report("kept"), "alpha")
  end

  # The writers take turns, so each has used nearly all of its share of the cap when the first prunes again.
  def test_many_processes_keep_to_the_cap
    run = run_jobs(<<~RUBY)
      RbLens.configure(dir: "kept", max_size: "100KB")
      done, tell = IO.pipe
      turns = Array.new(16) do
        wait, go = IO.pipe
        go.tap { fork { 40.times { wait.getc; job(ask: true) {}; tell.syswrite(".") } } }
      end
      p (turns * 40).map { |go| go.syswrite("."); done.getc; Dir["kept/*"].sum { File.size(_1) } }.max
    RUBY
    assert_includes 85_000..100_000, run.out.to_i
  end

  def test_one_in_so_many_holds_with_a_fork_for_each_job
    run_jobs(<<~RUBY)
      RbLens.configure(dir: "kept", one_in: 2)
      60.times { Process.wait(fork { job { sleep 0.001 }; exit!(0) }) }
    RUBY
    assert_includes 10..50, kept.size
  end

  def test_saving_ends_before_the_process_does
    endings = ["exit!(0)", "Kernel.exit!(0)", "Process.exit!(0)", "exec('true')", "Process.exec('true')",
               "Process.daemon(true, true)", "exit"].map { |ending| "job {}; #{ending}" }
    endings << "$late = true" << "go = Queue.new; Thread.new { job { go << 1; sleep } }; go.pop"
    endings.each_with_index do |ending, index|
      run = run_jobs(<<~RUBY)
        at_exit { job {} if defined?($late) }
        RbLens.configure(dir: "kept#{index}", one_in: 1, on_profile: ->(_) { sleep 0.1; $stdout.syswrite("told") })
        RbLens.const_get(:RequestProfiler)
        #{ending}
      RUBY
      assert_equal ["told", "", 1], [run.out, run.err, kept("kept#{index}").size], ending
    end
  end

  def test_a_profile_by_signal_is_kept_if_the_program_ends_first
    run_jobs('RbLens.toggle_on("USR2", dir: "kept"); Process.kill("USR2", Process.pid); sleep 0.01; alpha')
    assert_equal([%w[alpha]], kept.map { |path| parts(report(path)) })
  end

  def test_no_name_leads_out_of_the_directory
    names = ["../../up", "/etc/x", "..", "a\0b", "a\\..\\b", "\xFF\n", "x" * 5000, "", "<b>é</b>"]
    run = run_jobs("RbLens.configure(dir: 'deep/kept'); " \
                   "[#{names.map(&:dump).join(", ")}].each { |name| job(name, ask: true) {} }")
    assert_empty run.err
    assert_equal names.size, kept("deep/kept").size
    assert_equal %w[app.rb deep deep/kept], Dir.glob("**/*", base: scratch).grep_v(%r{\Adeep/kept/[\w.-]+\.rbl\z}).sort
  end

  def test_a_failure_of_the_profiler_does_not_fail_the_job
    File.write(scratch("file"), "")
    { "RbLens.configure(dir: 'file/kept')" => /rblens: .*file/,
      "RbLens.configure(dir: 'kept', max_size: 10)" => /does not fit max_size/,
      "RbLens.configure(on_profile: ->(_) { raise 'no' })" => /rblens: RuntimeError: no/,
      "RbLens::Native.define_singleton_method(:prepare) { |*| raise RbLens::Error, 'no start' }" => /no start/ }
      .each do |setting, complaint|
      run = run_jobs("#{setting}; runs = 0; p job(ask: :alloc) { [runs += 1, $!] }")
      assert_equal "[1, nil]\n", run.out
      assert_match complaint, run.err
    end
  end

  def test_a_job_leaves_as_it_would_have
    run = run_jobs(<<~RUBY)
      require "timeout"
      RbLens.configure(dir: "kept")
      srand(1); expected = rand; srand(1)
      p catch(:out) { job(ask: true) { throw :out, 1 } }
      begin; job(ask: true) { raise RbLens::Error, "its own" }; rescue RbLens::Error => e; puts e.message; end
      begin; Timeout.timeout(0.05) { job(ask: true) { sleep } }; rescue Timeout::Error; puts "late"; end
      p [rand == expected, RbLens::Native.active?]
    RUBY
    assert_equal ["1\nits own\nlate\n[true, false]\n", "", 3], [run.out, run.err, kept.size]
  end

  def test_a_signal_starts_and_stops_a_profile
    run = run_jobs(<<~RUBY)
      RbLens.toggle_on("USR2", dir: "kept")
      def signal; Process.kill("USR2", Process.pid); sleep 0.01; end
      alpha; signal; beta; signal; gamma; signal; delta; signal
    RUBY
    assert_equal([%w[beta], %w[delta]], kept.map { |path| parts(report(path)) })
    assert_equal kept, run.err.scan(/saving (.*)/).flatten
  end
end
