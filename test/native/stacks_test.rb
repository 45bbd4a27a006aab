# frozen_string_literal: true

require_relative "../support/skipped_lines"
require_relative "native_helper"

# Kinds of native stack, and the threads that have them.
class NativeStacksTest < RbLensTest
  include NativeHelper
  include SkippedLines

  on_each_engine("two_thousand_c_frames_are_whole") do
    recorded = record_native("Specimen.descend(2000, 0.3)")
    assert_mostly ["Specimen.descend", "descend", *["specimen_descend"] * 2000, "specimen_burn"], recorded
  end

  on_each_engine("a_stack_past_the_limit_is_marked") do
    recorded = record_native("Specimen.descend(70_000, 0.3)")
    assert_mostly %w[Specimen.descend (truncated) specimen_descend], recorded, least: 0.5
  end

  # Under eBPF a new library is not unwound until rblens has read its build id, so the program first runs in it.
  on_each_engine("signal_frames_and_the_vdso_are_passed") do
    recorded = record_native("Specimen.burn(0.1); Specimen.in_handler(0.2); Specimen.ask_time(0.2)")
    handling = shares_from(recorded, "Specimen.in_handler").max_by(&:last).first
    assert_equal %w[in_handler raise specimen_handler specimen_burn],
                 handling & %w[in_handler raise specimen_handler specimen_burn]
    asking = shares_from(recorded, "Specimen.ask_time")
    in_vdso = asking.select { |names, _| names[0...-1].include?("clock_gettime") }
    timing { assert_operator in_vdso.values.sum, :>, 0.3 }
    [shares_from(recorded, "Specimen.in_handler"), asking].each do |shares|
      assert_operator shares.sum { |names, share| names.include?("(truncated)") ? share : 0 }, :<, 0.01
    end
  end

  on_each_engine("the_gc_has_its_c_frames") do
    recorded = record_native("kept = Array.new(300_000) { +'x' }; def collect; 25.times { GC.start }; end; collect")
    marking = shares_from(recorded, "(marking)", "--focus", "Object#collect")
    timing { assert_operator marking.sum { |names, share| names.size > 1 ? share : 0 }, :>, 0.9 }
    assert_equal "native", function(recorded.report, marking.max_by(&:last).first.last)["kind"]
  end

  on_each_engine("plumbing_is_shown_only_on_request") do
    folded, all = [[], ["--native-all"]].map do |option|
      recorded = record_native("def work; [1].each { Specimen.burn(0.2) }; end; work", *option)
      [recorded.report["native"], shares_from(recorded, "Object#work").max_by(&:last).first]
    end
    plain = ["Object#work", "Array#each", "block in Object#work", "Specimen.burn", "burn", "specimen_burn",
             "specimen_inlined"]
    assert_equal ["folded", plain], folded
    assert_equal ["all", plain], [all.first, all.last & plain]
    assert_includes all.last, "rb_yield" unless all.last.include?("rb_vm_exec")
  end

  on_each_engine("short_calls_without_the_gvl_have_c_frames") do
    recorded = record_native("1500.times { Specimen.without_gvl(0.0005) }", "--mode", "cpu")
    timing do
      assert_operator total(recorded.report, "specimen_burn") / total(recorded.report, "Specimen.without_gvl"), :>, 0.8
    end
  end

  on_each_engine("a_sleeper_is_not_woken_and_shows_where_it_waits") do
    recorded = record_native("p Specimen.block(1.6)")
    assert_equal "true\n", recorded.out
    timing do
      assert_operator total(recorded.report, "specimen_nap"), :>, 0.7
      assert_operator total(recorded.report, "block"), :>, 0.7
    end
  end

  %w[attach bpf].each do |name|
    define_method("test_exit_handlers_are_the_main_threads_#{name}") do
      @engine = name
      needs_bpf if name == "bpf"
      recorded = record_native("Specimen.burn(0.1); Specimen.burn_at_exit")
      assert_equal(%w[main], recorded.report["threads"].map { |thread| thread["name"] })
      timing { assert_operator total(recorded.report, "specimen_exit_handler"), :>, 0.2 }
    end
  end

  on_each_engine("a_librarys_threads_appear_and_no_others") do
    recorded = record_native("Specimen.start_pool(false); sleep 1")
    assert_equal %w[main pool-busy pool-idle], recorded.report["threads"].map { |thread| thread["name"] }.sort
    assert_mostly %w[specimen_worker specimen_burn], recorded, "--thread", "pool-busy"
    timing do
      assert_operator total(recorded.report, "specimen_worker"), :>, 0.7
      assert_operator total(recorded.report, "specimen_waiter"), :>, 0.7
      assert_operator thread_named(recorded.report, "pool-busy")["states"]["native"], :>, 0.3
    end
    assert_equal 0, thread_named(recorded.report, "pool-idle")["states"]["native"].round(1)
    assert_ticks_add_up recorded.report
  end

  # A long list of mappings, as the fibers make, is reread only later. So the first unwind stops at the new library.
  on_each_engine("threads_that_fall_asleep_in_a_new_library_get_their_names_and_stacks") do
    30.times { |copy| FileUtils.cp_r(specimen, scratch(copy.to_s)) }
    recorded = record_native(<<~'RUBY')
      $VERBOSE = nil
      fibers = Array.new(5000) { Fiber.new { Fiber.yield }.tap(&:resume) }
      30.times do |copy|
        require "./#{copy}/specimen"
        Specimen.start_latecomer
        Thread.new { Specimen.block(9) }
        sleep 0.005
      end
      sleep 2
      exit!(0)
    RUBY
    assert_equal 30, recorded.report["threads"].map { |thread| thread["name"] }.count("pool-late")
    timing do
      %w[specimen_latecomer specimen_nap].each { assert_operator total(recorded.report, _1), :>, 30 * 1.5, _1 }
    end
  end

  def test_in_process_a_thread_that_takes_no_signal_is_counted_as_lost
    @engine = "inproc"
    recorded = record_native("Specimen.start_pool(true); sleep 1.2", "--mode", "cpu")
    assert_equal [["(lost)"]], stacks(recorded.path, "--thread", "pool-deaf").keys
    timing { assert_operator recorded.report["samples"]["lost"].fetch("unseen"), :>, 200 }
  end

  on_each_engine("code_without_unwind_data_is_truncated_and_counted") do
    from = specimen("-fno-asynchronous-unwind-tables", "-fno-unwind-tables", into: scratch)
    recorded = record_native("Specimen.burn(0.3)", from: from)
    assert_mostly %w[Specimen.burn (truncated) specimen_burn], recorded
    assert_match(/For \d+ms, \d+\.\d% of the time, some could not be read/, rblens!("report", recorded.path).out)
  end

  on_each_engine("a_line_that_is_jumped_over_has_no_time") do
    assert_skipped_lines_have_no_time("--native")
  end

  on_each_engine("loading_and_throwing_are_unharmed_and_no_library_is_taken_for_another") do
    %w[alpha omega].each { |name| plugin(name) }
    program = { file: File.join(SPECIMENS, "plugins.rb"), ruby: ["-I#{specimen}"], env: { "PLUGINS" => BUILT } }
    recorded = record("--native", "--no-subprocesses", "--interval", shortest_interval, **program)
    assert_equal "ok\n", recorded.out
    { "Object#alpha" => /omega/, "Object#omega" => /alpha/ }.each do |caller, other|
      assert_empty shares_from(recorded, caller).keys.flatten.grep(other)
    end
    assert_operator total(recorded.report, "void omega::churn<long>(long)"), :>, 0 if engine == "attach"
  end

  # Only the first swap of a recording is at risk, since later pauses last until the stack is unwound.
  def test_a_library_that_comes_back_after_a_pause_is_not_taken_for_the_one_that_ran
    @engine = "attach"
    code = <<~RUBY
      def alpha(rounds); Specimen.plugin(#{plugin("alpha").inspect}, rounds, true); end
      def omega(rounds); Specimen.plugin(#{plugin("omega").inspect}, rounds, true); end
      alpha(1000)
      10.times { omega(15) && alpha(100) }
    RUBY
    late = File.join(extension(File.join(SPECIMENS, "late_tracer.c")), "late_tracer.so")
    10.times do
      recorded = record("--native", "--interval", "2ms", code: code, ruby: ["-I#{specimen}", "-rspecimen"],
                                                         env: { "LD_PRELOAD" => late })
      assert_operator total(recorded.report, "void alpha::churn<long>(long)"), :>, 0
      assert_empty stacks(recorded.path).keys.select { |names| names.include?("Object#omega") }.flatten.grep(/alpha/)
    end
  end
end
