# frozen_string_literal: true

require_relative "native_helper"

# The ways to ask for native frames, and what is refused.
class NativeUseTest < RbLensTest
  include NativeHelper

  STUCK = ["Specimen.block", "block", "specimen_nap", "usleep"].freeze

  def test_nested_profiles_each_get_the_frames_that_they_asked_for
    plain, folded, all, later = JSON.parse(ruby(<<~RUBY).out)
      names = ->(profile) { profile.to_h["functions"].map { |row| row["name"] } }
      inner = middle = nil
      outer = RbLens.profile do
        middle = RbLens.profile(native: true) { inner = RbLens.profile(native: :all) { Specimen.burn(0.1) } }
      end
      later = RbLens.profile(native: true) { Specimen.burn(0.1) }
      puts JSON.generate([outer, middle, inner, later].map(&names))
    RUBY
    shown = [plain, folded, all, later].map { |names| %w[specimen_burn ruby_run_node] & names }
    assert_equal [[], %w[specimen_burn], %w[specimen_burn ruby_run_node], %w[specimen_burn]], shown
    assert_empty all.grep(/rbl_|RbLens/)
  end

  def test_stopping_leaves_no_thread_timer_or_descriptor
    before, after = JSON.parse(ruby(<<~RUBY).out)
      state = -> { [Dir.children("/proc/self/task").size, Dir.children("/proc/self/fd").size, File.read("/proc/self/timers").scan("ID").size] }
      before = state.call
      20.times { RbLens.profile(native: true) { Specimen.without_gvl(0.01) } }
      sleep 0.1
      puts JSON.generate([before, state.call])
    RUBY
    assert_equal before, after
  end

  def test_the_libraries_that_we_read_are_not_among_the_programs_descriptors
    @engine = "inproc"
    recorded = record_native(<<~RUBY)
      Specimen.burn(0.5)
      held = Dir.children("/proc/self/fd").map { |fd| File.readlink("/proc/self/fd/\#{fd}") rescue "" }
      puts held.grep(/\\.so/).inspect
    RUBY
    assert_equal "[]\n", recorded.out
  end

  # The last tick may find the main thread gone, and nothing left to watch.
  def test_an_attached_recording_ends_with_its_command
    @engine = "attach"
    8.times { assert_equal "ok\n", record_native("puts :ok", "--mode", "cpu", "--interval", "250us").out }
  end

  def test_forked_children_have_their_own
    @engine = "inproc"
    recorded = record_native("def child; Specimen.burn(0.2); end; Process.wait(fork { child })", "--subprocesses")
    assert_mostly %w[Object#child Specimen.burn burn specimen_burn], recorded
  end

  def test_the_variable_works_for_auto
    ruby("Specimen.burn(0.1)", "-rrblens/auto", env: { "RBLENS_NATIVE" => "1", "RBLENS_OUT" => "a.rbl" })
    timing { assert_operator total(report("a.rbl"), "specimen_burn"), :>, 0.05 }
  end

  def test_what_cannot_work_is_refused_with_a_hint
    run = rblens("record", "--native", "--scheduler", "thread", "--", "true")
    assert_equal [2, true], [run.status.exitstatus, run.err.include?("Leave one out")]
    try = ->(options) { "begin; RbLens.profile(#{options}) { puts :ran }; rescue RbLens::Error => e; puts e.message; end" }
    assert_match(/\Anative cannot be 7.*Use true/, ruby(try.call("native: 7")).out)
    assert_match(/\Anative needs signals/, ruby(try.call("native: true, scheduler: :thread")).out)
    File.write(scratch("libdw.so.1"), "")
    run = rblens("record", "--native", "--", "touch", "ran", env: { "LD_LIBRARY_PATH" => scratch })
    assert_equal [1, true, false],
                 [run.status.exitstatus, run.err.include?("Install libdw1"), File.exist?(scratch("ran"))]
  end

  def test_a_snapshot_shows_where_a_process_is_blocked_and_so_does_its_core
    with_stuck_process do |pid|
      assert_stuck "--pid", pid
      assert_match(/specimen_nap .*specimen\.c:\d+/, rblens!("snapshot", "--native", "--pid", pid).out)
      run!("gcore", "-o", "core", pid)
      assert_stuck "--core", "core.#{pid}"
    end
  end

  private

  def ruby(code, *options, env: {})
    run!(RbConfig.ruby, "-I#{BUILD}/lib", "-I#{specimen}", "-rspecimen", "-rrblens", "-rjson", *options, "-e", code,
         env: env)
  end

  def with_stuck_process
    code = "Specimen.start_pool(false); puts; $stdout.flush; Specimen.block(60)"
    IO.popen([RbConfig.ruby, "-I#{specimen}", "-rspecimen", "-e", code]) do |io|
      io.gets
      sleep 0.01 until File.read("/proc/#{io.pid}/stat").rpartition(") ").last.start_with?("S")
      yield io.pid.to_s
    ensure
      Process.kill(:KILL, io.pid)
    end
  end

  def assert_stuck(*target)
    threads = JSON.parse(rblens!("snapshot", "--native", "--json", *target).out).fetch("threads")
    main, *pool = threads.map { |thread| thread["frames"].map { |frame| frame["name"] }.reverse }
    assert_equal STUCK, main & STUCK
    assert_equal %w[specimen_waiter specimen_worker], pool.map(&:first).sort
    refute_includes main, "(truncated)"
  end
end
