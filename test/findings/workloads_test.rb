# frozen_string_literal: true

require_relative "../attach/attach_helper"

# Each workload gets the findings that it should, and no others. ENGINE and TARGET_RUBY choose how it is recorded.
class WorkloadFindingsTest < RbLensTest
  include AttachHelper

  # The kind and method of the required findings, and of those that depend on the speed of the machine or the Ruby.
  SPIN = %w[cpu_bound Truth.spin].freeze
  EXPECTED = {
    split: [[SPIN], []],
    deep: [[SPIN], []],
    idle_threads: [[SPIN], []],
    long_c_call: [[%w[cpu_bound LongCall#sort], SPIN], []],
    blocking: [[%w[io_wait Blocking#nap], %w[io_wait Blocking#poll]], [%w[dominant_method Truth.spin]]],
    gc: [[%w[gc_pressure Collector#collect], SPIN], []],
    gvl: [[%w[gvl_contention Hog#crunch]], []]
  }.freeze

  def workload(name, *options)
    record("--interval", "1ms", *options, file: File.join(WORKLOADS, "#{name}.rb"),
                                          env: { "WORKLOAD_SECONDS" => "1.5" })
  end

  def kinds(report)
    report["findings"].map { |finding| finding["kind"] }
  end

  EXPECTED.each do |name, (needed, allowed)|
    define_method("test_#{name}") do
      found = workload(name).report["findings"]
      timing do
        assert_equal needed.sort, (found.map { _1.values_at("kind", "function") } - allowed).sort,
                     found.map { _1["text"] }.join("\n")
      end
    end
  end

  # The faster the machine compresses, the greater the compressor's share of waiting for the GVL. The finding is given
  # from 20%. The time that the program's clocks do not account for is that wait, plus any wait for a CPU.
  def test_no_gvl
    recorded = workload(:no_gvl)
    cpu, wall = %w[cpu wall].map { |clock| JSON.parse(recorded.out).dig(clock, "NoGvl#compress") }
    waited = thread_named(recorded.report, "compressor")["states"]["waiting"]
    contended = recorded.report["findings"].any? { _1.values_at("kind", "thread") == %w[gvl_contention compressor] }
    timing do
      assert_operator waited, :<=, wall - cpu + (0.05 * wall)
      assert_operator waited / wall, contended ? :> : :<, contended ? 0.18 : 0.22
      assert_equal ["cpu_bound", *("gvl_contention" if contended)], kinds(recorded.report)
    end
  end

  def test_the_gvl_is_blamed_on_the_right_thread_and_method
    recorded = workload(:gvl)
    truth = JSON.parse(recorded.out)["gvl"]
    blame = recorded.report["gvl"].first
    assert_equal truth.except("seconds"), blame.slice("waiter", "holder", "function")
    timing { assert_in_epsilon truth["seconds"], blame["seconds"], 0.1 }
    assert_match(/\Amain waited .* hog held it, most in Hog#crunch/, recorded.report["findings"].first["text"])
    return unless ENV["TRUTH_LOG"]

    File.write(ENV.fetch("TRUTH_LOG", nil), "#{engine} #{VERSION} #{blame["seconds"] / truth["seconds"]}\n",
               mode: "a")
  end

  def test_threads_that_sleep_throughout_are_not_left_waiting_for_the_gvl
    timing { assert_operator workload(:idle_threads).report["threads"].map { _1["states"]["waiting"] }.max, :<, 1 }
  end

  def test_a_contended_mutex
    found = record(code: <<~RUBY).report
      lock = Mutex.new
      Array.new(4) { Thread.new { 30.times { lock.synchronize { sleep 0.01 } && Thread.pass } } }.each(&:join)
    RUBY
    assert_match(/waiting for a lock; .* in (Thread::)?Mutex#synchronize/, found["findings"].map { _1["text"] }.join)
  end

  def test_too_few_samples
    assert_includes kinds(record("--interval", "20ms", code: "sleep 0.1").report), "few_samples"
  end

  # The files stand in for the kernel's, in a mount namespace of the command's own.
  def test_a_throttled_cgroup
    needs_root
    skip "mount namespaces are not allowed here" unless run_command("unshare", "-m", "true").status.success?
    FileUtils.mkdir_p(scratch("group/cpu"))
    { "cpu.max" => "50000 100000", "cpu/cpu.cfs_quota_us" => "50000", "cpu/cpu.cfs_period_us" => "100000",
      "cpu.stat" => "", "cpu/cpu.stat" => "" }.each { |name, text| File.write(scratch("group", name), text) }
    code = 'sleep 0.3; Dir["group/**/cpu.stat"].each { |f| ' \
           'File.write(f, "nr_periods 5\nnr_throttled 4\nthrottled_usec 200000") }'
    run!("unshare", "-m", "sh", "-c", 'mount --bind group /sys/fs/cgroup && exec "$@"', "sh",
         RBLENS, "record", "--engine", engine, "-o", "a.rbl", "--", target_ruby, "-e", code)
    assert_match(/its limit of 0\.5 CPU in 4 of 5 periods, and was stopped for 200ms/,
                 report("a.rbl")["findings"].find { _1["kind"] == "cpu_throttled" }&.fetch("text"))
  end

  def test_a_file_that_has_changed_since_it_was_profiled_is_reported
    path = record(code: source = "def nap\n  sleep 0.2\nend\nnap\n").path
    File.write(scratch("program.rb"), source.gsub("\n", "\r\n"))
    assert_empty rblens!("annotate", path, "Object#nap").err
    File.write(scratch("program.rb"), source.sub("2", "3"))
    assert_match(/program\.rb differs from the file that was profiled/, rblens!("annotate", path, "Object#nap").err)
  end
end
