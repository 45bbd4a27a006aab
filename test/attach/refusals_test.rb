# frozen_string_literal: true

require_relative "attach_helper"

# An unreadable process is refused with a hint. A Ruby without a layout table is read if that is safe.
class AttachRefusalsTest < RbLensTest
  include AttachHelper

  NAP = "def nap; ready; sleep; end; nap"

  def test_an_absent_pid_and_one_that_is_not_ruby
    absent = Integer(File.read("/proc/sys/kernel/pid_max")) + 1
    other = background("sleep", "30").pid
    %w[record snapshot top doctor].each do |command|
      assert_refused(/there is no process #{absent}.*Check the pid/, command, "--pid", absent)
      assert_refused(/process #{other} \(sleep 30\) is not CRuby.*--subprocesses/, command, "--pid", other)
    end
    assert_empty Dir.children(scratch)
  end

  def test_a_threads_id_stands_for_its_process
    target = start("thread('other') { sleep }; settle; #{NAP}")
    assert_equal target.pid, snapshot("--pid", snapshot("--pid", target.pid)["other"]["tid"])["main"]["pid"]
  end

  def test_a_traced_process_is_read_only_without_pauses
    target = start(NAP)
    tracer = background("gdb", "-q", "-nx", "-readnever", "-p", target.pid.to_s, err: File::NULL)
    wait_until("the debugger") { target.states.uniq == ["t"] }
    hint = /already traced by process #{tracer.pid} \(gdb\).*--nonblocking/
    [%w[record --engine attach], %w[snapshot], %w[top]].each do |words|
      assert_refused(hint, *words, "--pid", target.pid)
    end
    assert_match hint, rblens("doctor", "--pid", target.pid.to_s).out
    assert_includes names_of(snapshot("--pid", target.pid, "--nonblocking")["main"]), "Object#nap"
  end

  def test_wrong_usage
    { %w[snapshot 12] => /--pid PID/, %w[snapshot --pid 1,2] => /one pid/, %w[snapshot --pid 1 --core x] => /alone/,
      %w[snapshot --pid 1 --root x] => /core/, %w[top --pid 1 --sort x] => /self, total or name/,
      %w[top --pid 1 --refresh 1ms] => /100ms/, %w[doctor --pid -1] => /process id/,
      %w[record --pid 1 --engine inproc] => /Leave one out/ }.each do |words, text|
      run = rblens(*words)
      assert_equal [2, true], [run.status.exitstatus, text.match?(run.err)], run.err
    end
  end

  def test_doctor_passes_a_ruby_that_can_be_recorded
    out = rblens!("doctor", "--pid", start(NAP).pid.to_s).out
    ["permissions", "ptrace scope", "container", "eBPF", "libdw", "in-process"].each do |row|
      assert_match(/^\w+ +#{row} /, out)
    end
    assert_match(/^ok +Ruby version +#{VERSION}, .* its own table/, out)
  end

  def test_an_unknown_version_is_read_by_the_nearest_table_that_fits
    target = start(NAP, ruby: renumbered("4.9.0"))
    whole = attach(target.pid)
    assert_equal %w[4.9.0 nearest], whole.values_at("ruby", "layout")
    assert_match(/no layout table of its own/, whole["note"])
    assert_equal ["Kernel#sleep", "Object#nap", "<main>"], names_of(snapshot("--pid", target.pid)["main"])
  end

  # 3.1.9 would have the table of 3.1.5, which does not fit 3.1.2 until the types from its JIT's header correct it.
  def test_or_by_its_own_debug_information
    header = Dir["#{RbConfig::CONFIG["rubyarchhdrdir"]}/rb_mjit_min_header-#{VERSION}.h"].first
    skip "this Ruby installs no header with the VM's types" unless header
    ruby = renumbered(VERSION.sub(/\d+\z/, "9")) do |library|
      run!("cc", "-w", "-g", "-fno-eliminate-unused-debug-types", "-shared", "-fPIC", "-xc", header, "-o",
           "#{library}.debug")
      run!("objcopy", "-R", ".gnu_debuglink", "-R", ".note.gnu.build-id", library)
      run!("objcopy", "--add-gnu-debuglink=#{library}.debug", library)
    end
    rblens!("record", "--pid", start(NAP, ruby: ruby).pid.to_s, "--duration=400ms", "-o", "a.rbl",
            env: { "RBLENS_LAYOUT" => "dwarf" })
    assert_equal ["dwarf", nil], report("a.rbl").values_at("layout", "note")
    timing { assert_operator total(report("a.rbl"), "Object#nap"), :>, 0.3 }
  end

  def test_a_ruby_that_nothing_fits_is_refused
    pid = start(NAP, ruby: renumbered("3.0.0")).pid
    assert_refused(/cannot read Ruby 3.0.0.*no layout.*update rblens/, "snapshot", "--pid", pid,
                   env: { "RBLENS_LAYOUT" => "table" })
    FileUtils.rm_r(scratch("ruby"))
    assert_refused(/runs Ruby 2.3.0.*2.5 and later/, "snapshot", "--pid", start(NAP, ruby: renumbered("2.3.0")).pid)
  end

  def test_a_file_that_is_no_whole_core
    core = dump_core(start(NAP))
    File.write(scratch("text"), "not a core\n")
    File.binwrite(scratch("cut"), File.binread(core, 1 << 20))
    { "missing" => /cannot read missing/, "text" => /not the core/, RBLENS => /not the core/, "." => /not the core/,
      "cut" => /cut short/ }.each { |path, text| assert_refused(text, "snapshot", "--core", path) }
    assert_refused(/is not CRuby/, "snapshot", "--core", dump_core(background("sleep", "30")))
  end

  def test_a_core_is_read_after_its_ruby_has_moved
    core = dump_core(start(NAP, ruby: copy_of_ruby))
    FileUtils.mkdir_p(moved = scratch("root", scratch))
    FileUtils.mv(scratch("ruby"), moved)
    assert_includes names_of(snapshot("--core", core, "--root", scratch("root"))["main"]), "Object#nap"
    assert_refused(/libruby.* is missing.*--root/, "snapshot", "--core", core)
  end

  private

  def assert_refused(text, *words, env: {})
    run = rblens(*words.map(&:to_s), env: env)
    assert_equal 1, run.status.exitstatus, run.err
    assert_match text, words.first == "doctor" ? run.out : run.err
    assert_empty run.out unless words.first == "doctor"
  end

  # A copy of the target's Ruby that claims another version, which RubyGems would refuse.
  def renumbered(version)
    command = copy_of_ruby do |_, library|
      run!("strip", "--strip-all", library)
      File.binwrite(library, File.binread(library).gsub("\0#{VERSION}\0", "\0#{version.ljust(VERSION.size, "\0")}\0"))
      yield library if block_given?
    end
    [command, "--disable-gems"]
  end
end
