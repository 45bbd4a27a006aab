# frozen_string_literal: true

require_relative "../support/engine_helper"

# Each program in test/hazards must behave as it does unprofiled. `make verify` runs the whole matrix; here each runs
# once, in a setting that differs from Ruby to Ruby. HAZARD_SETTINGS ("cpu/thread,wall/signal") names others.
class HazardsTest < RbLensTest
  include EngineHelper

  SETTINGS = %w[wall/signal cpu/thread alloc/1 cpu/native wall/thread retained/1 cpu/signal wall/native].freeze

  NATIVE = RUBY_PLATFORM.include?("linux") && !BUILD.end_with?("portable") && !ENV["RBLENS_WALKER"]

  Dir.children(HAZARDS).sort.each_with_index do |name, index|
    own = SETTINGS.grep_v(NATIVE ? /none/ : %r{native|/1}).rotate(index + RUBY_VERSION[/\A\d+\.(\d+)/, 1].to_i).first
    ENV.fetch("HAZARD_SETTINGS", own).split(",").each do |setting|
      define_method("test_#{File.basename(name, ".rb")}_is_unharmed_in_#{setting.tr("/", "_")}") do
        assert_unharmed(File.join(HAZARDS, name), *setting.split("/"))
      end
    end
  end

  private

  # In the memory modes it is a number of objects.
  def options_for(manner)
    return ["--every", manner] if manner.match?(/\A\d/)

    ["--interval", "100us", *(manner == "native" ? ["--native"] : ["--scheduler", manner])]
  end

  def assert_unharmed(file, mode, manner)
    recorded = record("--mode", mode, *options_for(manner), file: file)
    if recorded.out.start_with?("skip: ")
      assert_equal recorded.out, run!(RbConfig.ruby, file).out, "it skips only under the profiler"
      skip "on Ruby #{RUBY_VERSION}: #{recorded.out.delete_prefix("skip: ").chomp}"
    end
    assert_equal "ok\n", recorded.out
    assert_sampled recorded.report["samples"], mode, manner
    assert_equal ENV.fetch("RBLENS_WALKER", "layout"), recorded.report["walker"]
    assert_empty recorded.report["warnings"]
    assert_ticks_add_up recorded.report
  end

  # Some of the programs keep only 30 objects, or make as few before a Ractor, so one in 50 can be none. And the
  # daemon's launcher uses so little CPU that a busy machine can make us miss all of it.
  def assert_sampled(samples, mode, manner)
    few = samples["expected"] - samples["lost"].fetch("ractors", 0) < 50
    assert_operator samples[few && mode == "cpu" ? "expected" : "recorded"], :>, 0 unless few && manner == "50"
  end
end
