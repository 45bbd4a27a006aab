# frozen_string_literal: true

require_relative "../attach/attach_helper"
require_relative "../support/emulator_helper"

# For the tests that only the eBPF engine has. With ENGINE=bpf, those in test/attach run under it too.
module BpfHelper
  include AttachHelper
  include EmulatorHelper

  def engine
    "bpf"
  end

  def lost(whole, reason)
    whole["samples"]["lost"].fetch(reason, 0)
  end

  # Yields rblens's pid while it records a target, and returns the report.
  def recording(target, *options)
    while_attached(target.pid, *options) do |pid|
      yield pid
      sleep 0.1
      Process.kill(:INT, pid)
    end
    report("out.rbl").tap { |whole| assert_whole whole }
  end

  # Runs the block while rblens cannot drain its ring buffer.
  def with_stopped(pid)
    Process.kill(:STOP, pid)
    wait_until("rblens to stop") { Target.new(pid).states.uniq == ["T"] }
    yield
  ensure
    Process.kill(:CONT, pid)
  end
end
