# frozen_string_literal: true

require_relative "../test_helper"

# The emulated system must fail whenever its kernel does. Only `make verify` has this.
class EmulatorRunTest < RbLensTest
  def test_a_command_gives_its_output_and_status_and_cannot_reach_this_machine
    run = emulate("ls /sys/class/net; touch #{ROOT}/escaped 2>/dev/null || echo refused; exit 7")
    assert_equal ["lo\nrefused\n", "", 7], [run.out, run.err, run.status.exitstatus]
  end

  def test_a_complaint_of_the_kernel_fails_a_command_that_succeeds
    assert_fault(/the kernel said: .*soft lockup/, "echo '<0>watchdog: soft lockup' > /dev/kmsg")
  end

  def test_a_panic_fails_it
    assert_fault(/the kernel said: .*Kernel panic/, "echo c > /proc/sysrq-trigger")
  end

  def test_a_system_that_no_longer_runs_its_processes_is_caught
    assert_fault(/the kernel said: .*Kernel panic.*NMI/, "kill -STOP $(pidof watchdog); sleep 100")
  end

  def test_a_timeout_fails_it
    assert_fault(/had not finished after 2 s/, "sleep 100", "--timeout", "2")
  end

  private

  def emulate(script, *options)
    run_command(File.join(ROOT, "tools/emulator/run"), "--console", "console.log", *options, "sh", "-c",
                "[ \"$RBLENS_EMULATED\" = 1 ] || exit 99; #{script}")
  end

  def assert_fault(message, *arguments)
    run = emulate(*arguments)
    refute_predicate run.status, :success?
    assert_match message, run.err
  end
end
