# frozen_string_literal: true

require_relative "attach_helper"

# Other users, sudo and sandboxes.
class AttachRightsTest < RbLensTest
  include AttachHelper

  SUDO = { "SUDO_UID" => NOBODY.to_s, "SUDO_GID" => NOBODY.to_s }.freeze
  UNPRIVILEGED = %W[setpriv --reuid=#{NOBODY} --regid=#{NOBODY} --clear-groups].freeze

  # A copy of rblens in a directory where another user can run it.
  def setup
    needs_root
    FileUtils.cp_r([RBLENS, File.join(BUILD, "lib")], scratch)
    FileUtils.chmod_R("a+rX", scratch)
    File.chmod(0o777, scratch)
  end

  def test_another_users_process_is_refused_with_a_hint
    pid = start("ready; sleep").pid.to_s
    %w[record snapshot top doctor].each do |command|
      run = run_command(*UNPRIVILEGED, "./rblens", command, "--pid", pid)
      assert_equal 1, run.status.exitstatus
      assert_match(/cannot read process #{pid}: not permitted.*(sudo|SYS_PTRACE).*rblens record -- CMD/,
                   run.out + run.err)
    end
  end

  def test_root_without_the_capability_is_told_to_add_it
    pid = start("ready; sleep", ruby: [*UNPRIVILEGED, TARGET]).pid.to_s
    run = run_command("setpriv", "--bounding-set=-sys_ptrace", "./rblens", "snapshot", "--pid", pid)
    assert_match(/lacks CAP_SYS_PTRACE.*--cap-add SYS_PTRACE/, run.err)
  end

  def test_a_user_records_a_command_of_their_own
    run!(*UNPRIVILEGED, "./rblens", "record", "--engine", "attach", "-o", "a.rbl", "--", TARGET, program("burn 0.3"))
    timing { assert_operator total(report("a.rbl"), "Object#burn"), :>, 0.2 }
  end

  def test_under_sudo_outputs_belong_to_the_caller_unless_they_were_anothers
    pid = start("ready; sleep").pid.to_s
    FileUtils.touch([scratch("roots.rbl"), scratch("roots.svg")])
    %w[new.rbl new.svg new.svg roots.rbl roots.svg].each do |name|
      rblens!("record", "--pid", pid, "--duration", "50ms", "-o", name, env: SUDO)
    end
    rblens!("export", "new.rbl", "-o", "new.dot", env: SUDO)
    owners = %w[new.rbl new.svg new.dot roots.rbl roots.svg].map { |name| File.stat(scratch(name)).uid }
    assert_equal [NOBODY, NOBODY, NOBODY, 0, 0], owners
  end

  def test_under_sudo_a_launched_command_is_not_root
    path = program("burn 0.2; print [Process.uid, Process.euid, Process.gid, Process.groups.include?(0), ENV['USER']]")
    %w[inproc attach bpf].each do |name|
      needs_bpf if name == "bpf"
      run = run!("./rblens", "record", "--engine", name, "-o", "#{name}.rbl", "--", TARGET, path, env: SUDO)
      assert_equal [NOBODY, NOBODY, NOBODY, false, "nobody"].inspect, run.out
      assert_equal [NOBODY, name], [File.stat(scratch("#{name}.rbl")).uid, report("#{name}.rbl")["engine"]]
    end
  end

  def test_a_read_only_disk_is_refused_with_a_hint
    pid = start("ready; sleep").pid
    script = "mount -t tmpfs -o ro none lib && cd lib && exec ../rblens record --pid #{pid}"
    assert_match(/Read-only.*-o -/, run_command("unshare", "--mount", "sh", "-c", script).err)
  end

  def test_without_a_pid_or_with_a_wrong_one_the_rubies_are_listed
    path = program("Process.setproctitle(\"puma 6 [shop]\\e[2J\"); ready; sleep")
    { "record" => 2, "snapshot" => 2, "top" => 2, "doctor" => 0, "record --pid 1" => 1, "snapshot --pid 1" => 1,
      "top --pid 999" => 1, "doctor --pid 1" => 1 }.each do |command, status|
      script = "#{TARGET} #{path} | (read line; ./rblens #{command} 2>&1; echo status $?; kill 2)"
      # Our own pid namespace has only our own processes.
      out = run_command("unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script).out
      assert_match(/Ruby processes:\n.*title\n +2 +1 +root +puma 6 \[shop\]\\x1B\[2J\nstatus #{status}\n/i, out)
    end
  end
end
