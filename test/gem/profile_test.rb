# frozen_string_literal: true

require "etc"
require_relative "profiling"

# RbLens.profile, and the Profile that it returns.
class ProfileTest < RbLensTest
  include Profiling

  def test_a_profile_has_the_blocks_value_and_only_its_work
    value, hash, text, summary, inspected = evaluate(<<~RUBY)
      beta
      profile = RbLens.profile { alpha; 42 }
      gamma
      [profile.value, profile.to_h, profile.report, profile.summary, profile.inspect]
    RUBY
    assert_equal [42, %w[alpha]], [value, parts(hash)]
    assert_equal ["inproc", "wall", 0.001, RUBY_VERSION], hash.values_at("engine", "mode", "interval", "ruby")
    timing { assert_operator total(hash, "alpha"), :>, 0.015 }
    [text, summary].each { |words| assert_includes words, "Work.burn" }
    assert_match(/\A#<RbLens::Profile \d+ bytes>\z/, inspected)
  end

  def test_save_writes_every_format
    files = OUTPUTS.keys.map { |extension| "saved#{extension}" }
    hash = evaluate("RbLens.profile { alpha }.tap { |profile| #{files}.each { |file| profile.save(file) } }")
    files.each { |file| assert_output_file(file) }
    assert_equal hash, report("saved.rbl")
  end

  def test_out_is_a_recording_or_an_export_where_the_profile_began
    evaluate(<<~RUBY)
      require "pathname"
      Dir.mkdir("elsewhere")
      RbLens.profile(out: "a.rbl") { RbLens.profile(out: Pathname("a.svg")) { Dir.chdir("elsewhere"); alpha } }
    RUBY
    assert_equal %w[alpha], parts(report("a.rbl"))
    assert_output_file("a.svg")
    assert_equal %w[a.rbl a.svg app.rb elsewhere], Dir.children(scratch).sort
  end

  def test_a_block_that_is_left_early_is_still_saved
    outcomes = evaluate(<<~RUBY)
      require "timeout"
      ready = Queue.new
      victim = Thread.new { RbLens.profile(out: "kill.collapsed") { alpha; ready << 1; sleep } }
      ready.pop
      [victim.kill.join.status,
       (RbLens.profile(out: "raise.collapsed") { alpha; raise "mine" } rescue $!.message),
       catch(:done) { RbLens.profile(out: "throw.collapsed") { alpha; throw :done, "thrown" } },
       RbLens.profile(out: "break.collapsed") { alpha; break "broken" },
       (Timeout.timeout(0.5) { RbLens.profile(out: "timeout.collapsed") { loop { alpha } } } rescue $!.class.name)]
    RUBY
    assert_equal [false, "mine", "thrown", "broken", "Timeout::Error"], outcomes
    %w[kill raise throw break timeout].each { |way| assert_output_file("#{way}.collapsed") }
  end

  # Under SCHED_FIFO on one CPU the sampler thread runs only when the program waits, and so sees little of its work.
  { stop: "", sleep: "sleep 0.02" }.each do |name, ending|
    define_method("test_work_that_a_starved_sampler_missed_is_lost_and_not_charged_to_the_next_#{name}") do
      skip "SCHED_FIFO is not allowed here" unless system("chrt", "--fifo", "1", "true", err: File::NULL)
      cpu = File.read("/proc/self/status")[/^Cpus_allowed_list:\s*(\d+)/, 1]
      run!("taskset", "-c", cpu, "chrt", "--fifo", "1", RUBY, "-I", LIB, "-rrblens",
           program("RbLens.profile(out: 'a.rbl') { alpha(0.05); #{ending} }"))
      totals = report("a.rbl")["functions"].to_h { |function| function.values_at("name", "total") }
      lost, seen = ["(lost)", "Object#alpha"].map { |function| totals.fetch(function, 0) }
      assert_operator lost + seen, :>=, 0.045, totals
      timing { assert_operator lost, :>, seen, "the sampler was not starved" }
    end
  end

  # On one CPU the sampler thread often gets its turn as the program reads its CPU clock.
  def test_a_late_tick_in_a_read_of_the_cpu_clock_goes_to_no_earlier_work
    cpu = File.read("/proc/self/status")[/^Cpus_allowed_list:\s*(\d+)/, 1]
    run = run!("taskset", "-c", cpu, RUBY, "-I", LIB, "-rrblens", program(<<~RUBY))
      def used; Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID); end
      RbLens.profile(out: "a.rbl", interval: 0.001) do
        started = Time.now
        alpha(0.05)
        sleep 0.1
        print Time.now - started
        finish = used + 0.3
        nil while used < finish
      end
    RUBY
    assert_empty parts(report("a.rbl", "--from", "#{run.out}s"))
  end

  # The sampler thread sleeps during each wait, and shares a CPU with the work that wakes it.
  def test_short_work_between_waits_is_sampled_on_one_cpu
    kernel = Etc.uname[:release].scan(/\d+/).map(&:to_i)
    skip "before Linux 6.12 the sampler thread cannot ask to preempt" if (kernel <=> [6, 12]).negative?
    cpu = File.read("/proc/self/status")[/^Cpus_allowed_list:\s*(\d+)/, 1]
    run!("taskset", "-c", cpu, RUBY, "-I", LIB, "-rrblens", program(<<~RUBY))
      def now; Process.clock_gettime(Process::CLOCK_MONOTONIC); end
      def burst(finish); nil while now < finish; end
      RbLens.profile(out: "a.rbl", interval: "250us") { 200.times { sleep 0.004; burst(now + 0.0004 + rand * 0.0004) } }
    RUBY
    totals = report("a.rbl")["functions"].to_h { |function| function.values_at("name", "total") }
    timing { assert_operator totals.fetch("(lost)", 0), :<, totals.fetch("Object#burst", 0) / 2, totals }
  end

  def test_nested_blocks_have_their_own_modes_and_intervals
    outer, inner = evaluate(<<~RUBY)
      outer = RbLens.profile(interval: 0.005) do
        alpha(0.05)
        RbLens.profile(mode: :cpu, interval: "500us") { beta(0.1); sleep 0.1 }.tap { gamma(0.05) }
      end
      [outer, outer.value]
    RUBY
    assert_equal ["wall", 0.005, %w[alpha beta gamma]], [*outer.values_at("mode", "interval"), parts(outer)]
    assert_equal ["cpu", 0.0005, %w[beta]], [*inner.values_at("mode", "interval"), parts(inner)]
    timing do
      assert_in_delta 0.1, inner["functions"].sum { |function| function["self"] }, 0.04
      assert_operator outer["functions"].sum { |function| function["self"] }, :>=, 0.29
    end
  end

  def test_blocks_on_two_threads_overlap
    first, second = evaluate(<<~RUBY)
      began, ended = Queue.new, Queue.new
      other = Thread.new do
        Thread.current.name = "other"
        RbLens.profile(mode: :cpu, interval: 0.002, threads: [Thread.current]) { began << 1; beta; ended.pop; gamma }
      end
      first = RbLens.profile(threads: [Thread.current]) { began.pop; alpha }
      ended << 1
      [first, other.value]
    RUBY
    seen = [first, second].map do |found|
      [found["mode"], parts(found), found["threads"].map do |t|
        t.values_at("name", "focus")
      end]
    end
    assert_equal [["wall", %w[alpha], [["main", true]]], ["cpu", %w[beta gamma], [["other", true]]]], seen
  end

  def test_threads_are_chosen_by_list_and_by_start_time
    reports = evaluate(<<~RUBY)
      [{}, { threads: true }, { threads: true, track_new_threads: true }, { track_new_threads: false }].map do |options|
        go = Queue.new
        old = Thread.new { go.pop; beta }
        options[:threads] &&= [old]
        RbLens.profile(**options) { alpha; go << 1; old.join; Thread.new { gamma }.join }
      end
    RUBY
    assert_equal([%w[alpha beta gamma], %w[beta], %w[beta gamma], %w[alpha beta]], reports.map { |found| parts(found) })
  end

  def test_duration_ends_the_profile_and_not_the_block
    hash, value = evaluate("RbLens.profile(duration: 0.2) { alpha; sleep 0.8; beta; 1 }.then { |p| [p, p.value] }")
    assert_equal [%w[alpha], 1], [parts(hash), value]
    timing { assert_includes 0.19..0.8, hash["duration"] }
  end

  def test_metadata_is_kept_as_text
    hash = evaluate('RbLens.profile(metadata: { sha: "abc", "try" => 2, city: "Köln" }, interval: nil) { alpha }')
    assert_equal({ "sha" => "abc", "try" => "2", "city" => "Köln" }, hash["metadata"])
  end

  def test_our_own_frames_are_left_out
    hash = evaluate(<<~RUBY)
      RbLens.profile(interval: 0.0001) do
        20.times { RbLens.profile { RbLens.label(a: 1) { RbLens.span("s") { alpha(0.002) } } }.report }
      end
    RUBY
    assert_equal %w[alpha], parts(hash)
    assert_empty names(hash).grep(/RbLens/)
    assert_empty(hash["functions"].select { |function| function["file"]&.start_with?(LIB) })
  end

  def test_a_blocks_stack_is_the_programs_own
    evaluate('RbLens.profile(out: "a.collapsed") { RbLens.label(a: 1) { RbLens.span("s") { alpha } } }')
    blocks = "block in <main>;block (2 levels) in <main>;block (3 levels) in <main>"
    assert_includes File.read(scratch("a.collapsed")), "<main>;#{blocks};Object#alpha;Work.burn"
  end

  def test_the_thread_scheduler_and_the_public_walker_can_be_chosen
    threaded = evaluate("RbLens.profile(scheduler: :thread) { alpha(0.1) }")
    public = evaluate("RbLens.profile { alpha(0.1) }", env: { "RBLENS_WALKER" => "public" })
    assert_equal ["thread", %w[alpha]], [threaded["scheduler"], parts(threaded)]
    assert_equal ["public", %w[alpha]], [public["walker"], parts(public)]
  end
end
