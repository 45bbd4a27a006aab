# frozen_string_literal: true

require_relative "attach_helper"
require_relative "../support/emulator_helper"

# Each program in test/hazards must behave as it does unprofiled. Here each runs once, in a setting that differs from
# Ruby to Ruby; HAZARD_SETTINGS ("cpu/plain,wall/nonblocking") names others. Under eBPF the interval is the shortest
# that it accepts.
class AttachHazardsTest < RbLensTest
  include AttachHelper
  include EmulatorHelper

  PAUSING = %w[wall/plain cpu/plain wall/nonblocking wall/native].freeze
  SETTINGS = (ENV["ENGINE"] == "bpf" ? %w[wall/plain cpu/plain syscall/plain wall/native] : PAUSING).freeze

  Dir.children(HAZARDS).sort.each_with_index do |name, index|
    own = SETTINGS.rotate(index + VERSION[/\A\d+\.(\d+)/, 1].to_i).first
    ENV.fetch("HAZARD_SETTINGS", own).split(",").each do |setting|
      define_method("test_#{File.basename(name, ".rb")}_is_unharmed_in_#{setting.tr("/", "_")}") do
        assert_unharmed(File.join(HAZARDS, name), *setting.split("/"))
      end
    end
  end

  def setup
    needs_emulator if engine == "bpf"
    super
  end

  def time_limit
    EMULATED ? 120 : super
  end

  private

  def assert_unharmed(file, mode, manner)
    options = ["--mode", mode, "--subprocesses", *("--#{manner}" unless manner == "plain")]
    recorded = record(*options, *(["--interval", shortest_interval] unless mode == "syscall"), file: file)
    if recorded.out.start_with?("skip: ")
      assert_equal recorded.out, run!(target_ruby, file).out, "it skips only under the profiler"
      skip "on Ruby #{VERSION}: #{recorded.out.delete_prefix("skip: ").chomp}"
    end
    assert_equal "ok\n", recorded.out
    assert_sampled recorded.report["samples"], mode
    assert_equal "table", recorded.report["layout"]
    assert_whole recorded.report
  end

  # On a busy machine rblens shares the program's CPU, and can miss every short-lived thread.
  def assert_sampled(samples, mode)
    assert_operator samples["recorded"] + (mode == "cpu" ? samples["lost"].fetch("late", 0) : 0), :>, 0
  end
end
