# frozen_string_literal: true

require_relative "bpf_helper"

# When the eBPF engine is chosen, its messages where it cannot run, and what it leaves behind.
class BpfUseTest < RbLensTest
  include BpfHelper

  WITHOUT_RIGHTS = %w[setpriv --bounding-set=-bpf,-perfmon,-sys_admin].freeze

  def setup
    needs_root
    super
  end

  def test_auto_chooses_it_for_a_pid_even_under_a_debugger
    target = start("def nap; ready; sleep; end; nap")
    background("gdb", "-q", "-nx", "-readnever", "-p", target.pid.to_s, err: File::NULL)
    wait_until("the debugger") { target.states.uniq == ["t"] }
    run = rblens!("record", "--pid", target.pid.to_s, "--duration", "100ms", "-o", "a.rbl")
    assert_match(/bpf engine, every 10ms/, run.err)
    timing { assert_operator total(report("a.rbl"), "Object#nap"), :>, 0.08 }
    assert_match(/^ok +eBPF .*^limited +pausing/m, rblens!("doctor", "--pid", target.pid.to_s).out)
  end

  def test_what_is_missing_is_named_and_auto_attaches_instead
    File.write(scratch("libbpf.so.1"), "")
    hidden = ["unshare", "--mount", "sh", "-c", "mount -t tmpfs none /sys/kernel/btf && exec \"$@\"", "sh"]
    pid = start("ready; sleep").pid.to_s
    { WITHOUT_RIGHTS => /CAP_BPF and CAP_PERFMON.*--cap-add/, hidden => /BTF.*CONFIG_DEBUG_INFO_BTF/,
      %w[setpriv --bounding-set=-perfmon,-sys_admin] => /needs CAP_PERFMON/,
      ["env", "LD_LIBRARY_PATH=#{scratch}"] => /Install libbpf1/ }.each do |prefix, hint|
      assert_match(/^limited +eBPF .*#{hint}/, run!(*prefix, RBLENS, "doctor", "--pid", pid).out)
      assert_match(/attach engine was used, as .*#{hint}/,
                   run!(*prefix, RBLENS, "record", "--pid", pid, "--duration", "50ms", "-o", "a.rbl").err)
      run = run_command(*prefix, RBLENS, "record", "--engine", "bpf", "--", "touch", "ran")
      assert_equal [1, true, false], [run.status.exitstatus, hint.match?(run.err), File.exist?(scratch("ran"))]
    end
  end

  def test_too_short_an_interval_is_refused_and_auto_attaches_instead
    pid = start("ready; sleep").pid.to_s
    cure = /Give --interval 250us or more/
    commands = [%w[record -- touch ran], ["record", "--pid", pid], ["agent", "--parent", pid, "--dir", "ring"]]
    commands.each do |verb, *rest|
      assert_fails 2, cure, verb, "--engine", "bpf", "--interval", "249us", "--duration", "50ms", *rest
    end
    refute_path_exists scratch("ran")
    briefly = ["--duration", "100ms", "--interval"]
    assert_match cure, rblens!("record", "--pid", pid, "-o", "a.rbl", *briefly, "249us").err
    assert_match cure, rblens!("agent", "--parent", pid, "--dir", "ring", *briefly, "249us").err
    rblens!("record", "--pid", pid, "-o", "b.rbl", *briefly, "250us")
    assert_equal(%w[attach attach bpf], %w[a.rbl ring b.rbl].map { |path| report(path)["engine"] })
  end

  def test_two_capabilities_are_enough
    run!("setpriv", "--bounding-set=-all,+bpf,+perfmon,+dac_override", RBLENS, "record", "--engine", "bpf",
         "-o", "a.rbl", "--", TARGET, program("burn 0.2"))
    timing { assert_operator total(report("a.rbl"), "Object#burn"), :>, 0.1 }
  end

  def test_it_works_from_within_a_pid_namespace
    run!("unshare", "--pid", "--fork", "--mount-proc", RBLENS, "record", "--engine", "bpf", "-o", "a.rbl", "--", TARGET,
         program("thread('other') { burn 0.3 }.join"))
    timing { assert_operator total(report("a.rbl", "--thread", "other"), "Object#burn"), :>, 0.2 }
    assert_operator thread_named(report("a.rbl"), "other")["tid"], :<, 100
  end

  def test_nothing_stays_loaded_after_a_kill
    target = start("thread('clerk') { puts 'here' while gets }; ready; burn")
    [%w[--mode wall], %w[--mode syscall]].each do |mode|
      held = nil
      while_attached(target.pid, *mode) do |pid|
        held = Dir["/proc/#{pid}/fdinfo/*"].flat_map { |path| File.read(path).scan(/^(prog|map)_id:\t(\d+)/) }.uniq
        assert_equal [%w[map prog], held], [held.map(&:first).uniq.sort, held.select { |object| loaded?(*object) }]
        Process.kill(:KILL, pid)
      end
      wait_until("the kernel to unload it") { held.none? { |object| loaded?(*object) } }
      assert_equal "here", target.ask
    end
  end

  def test_a_launched_ruby_does_not_wait_for_an_rblens_that_is_gone
    tool = start("ready; gets; at_exit { puts 'end' }", ruby: [RBLENS, "record", "--engine=bpf", "-o", "a.rbl", TARGET],
                                                        env: { "TMPDIR" => scratch })
    Process.kill(:KILL, tool.pid)
    wait_until("it to die") { tool.states == ["Z"] }
    assert_equal "end", tool.ask
    assert_equal "", Timeout.timeout(1.5) { tool.io.read }
  end

  private

  def loaded?(kind, id)
    run_command("/usr/sbin/bpftool", kind, "show", "id", id).status.success?
  end
end
