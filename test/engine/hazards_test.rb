# frozen_string_literal: true

require_relative "../support/engine_helper"

# Each program in test/hazards must behave as it does unprofiled. `make verify` runs the whole matrix; here each runs
# once, in a setting that differs from Ruby to Ruby. HAZARD_SETTINGS ("cpu/auto,wall/signal") names others. If BUILD was
# made with SANITIZE=1, the programs run with the sanitizers' library.
class HazardsTest < RbLensTest
  include EngineHelper

  # "native" is the default scheduler with --native.
  SETTINGS = %w[wall/auto cpu/native alloc/1 cpu/auto wall/signal wall/native retained/1 wall/auto cpu/signal
                cpu/auto].freeze

  NATIVE = RUBY_PLATFORM.include?("linux") && !BUILD.end_with?("portable") && !ENV["RBLENS_WALKER"]
  SANITIZERS = File.join(BUILD, "sanitizers")

  # Ruby and rblens handle faults themselves, on their own alternate stacks, and Ruby frees little at exit. The
  # GC scans the real stack for objects, so ASan must leave locals there.
  ASAN = "handle_segv=0:handle_sigbus=0:use_sigaltstack=0:detect_leaks=0:detect_stack_use_after_return=0:" \
         "intercept_tls_get_addr=0"

  Dir.children(HAZARDS).sort.each_with_index do |name, index|
    own = SETTINGS.grep_v(NATIVE ? /none/ : /native/).rotate(index + RUBY_VERSION[/\A\d+\.(\d+)/, 1].to_i).first
    ENV.fetch("HAZARD_SETTINGS", own).split(",").each do |setting|
      define_method("test_#{File.basename(name, ".rb")}_is_unharmed_in_#{setting.tr("/", "_")}") do
        assert_unharmed(File.join(HAZARDS, name), *setting.split("/"))
      end
    end
  end

  # The tests above compare ticks with the first process's clocks, so they leave its children out.
  %w[daemon fork_workers spawn_children].each do |name|
    define_method("test_#{name}_is_unharmed_when_its_children_are_followed") do
      recorded = record_hazard(File.join(HAZARDS, "#{name}.rb"), "--interval", "100us")
      assert_equal "ok\n", recorded.out
      assert_operator recorded.report["threads"].map { |thread| thread["pid"] }.uniq.size, :>, 1
    end
  end

  %w[daemon exec_chain fork_workers ractors].each do |name|
    define_method("test_#{name}_is_unharmed_by_time_and_allocations_together") do
      recorded = record_hazard(File.join(HAZARDS, "#{name}.rb"), "--mode", "wall,alloc", "--interval", "100us")
      assert_match(/\A(ok\n|skip: .*\n)\z/, recorded.out)
      alloc = report(recorded.path, "--mode", "alloc")
      assert_operator alloc["samples"]["expected"], :>, 0
      assert_empty alloc["warnings"].grep(/corrupt/)
    end
  end

  def test_walked_heap_is_unharmed_by_the_search_for_holders
    recorded = record_hazard(File.join(HAZARDS, "walked_heap.rb"), "--mode", "retained")
    assert_equal "ok\n", recorded.out
    assert_includes recorded.report["holders"].map { |holder| holder["held_by"].first }, "KEPT"
  end

  private

  def time_limit
    File.exist?(SANITIZERS) ? 3 * super : super
  end

  # Sanitizer reports go to a file, since a child's exit status or stderr may not reach the test.
  def launcher
    return super unless File.exist?(SANITIZERS)

    log = "log_path=#{scratch("sanitizer")}:external_symbolizer_path=#{tool("addr2line")}"
    ["env", "LD_PRELOAD=#{File.read(SANITIZERS).chomp}", "ASAN_OPTIONS=#{ASAN}:#{log}",
     "UBSAN_OPTIONS=print_stacktrace=1:#{log}"]
  end

  # In the memory modes it is a number of objects.
  def options_for(manner)
    return ["--every", manner] if manner.match?(/\A\d/)

    ["--interval", "100us", *(manner == "native" ? ["--native"] : ["--scheduler", manner])]
  end

  def record_hazard(file, *options)
    env = { "RUBYOPT" => "-r#{ROOT}/test/support/clocks", "CLOCKS_FILE" => scratch("clocks") }
    record(*options, file: file, env: env)
  ensure
    reports = Dir[scratch("sanitizer.*")].map { |path| File.read(path) }
    assert reports.empty?, reports.join
  end

  def assert_unharmed(file, mode, manner)
    recorded = record_hazard(file, "--no-subprocesses", "--mode", mode, *options_for(manner))
    if recorded.out.start_with?("skip: ")
      assert_equal recorded.out, run!(RbConfig.ruby, file).out, "it skips only under the profiler"
      skip "on Ruby #{RUBY_VERSION}: #{recorded.out.delete_prefix("skip: ").chomp}"
    end
    assert_equal "ok\n", recorded.out
    assert_equal ENV.fetch("RBLENS_WALKER", "layout"), recorded.report["walker"]
    assert_empty recorded.report["warnings"]
    %w[wall cpu].include?(mode) ? assert_timed(recorded, file) : assert_counted(recorded.report, file, manner)
  end

  # Wall time, and the main thread's CPU time. A program that ends with exec runs no exit handler.
  def own_clocks
    %w[wall cpu].zip(File.read(scratch("clocks")).split.map(&:to_f)).to_h if File.exist?(scratch("clocks"))
  end

  def assert_shown(report, file)
    assert(report["functions"].any? { |function| function["file"] == file }, "no sample is in #{file}")
  end

  def assert_timed(recorded, file)
    report = recorded.report
    assert_shown report, file
    seconds = own_clocks&.fetch(report["mode"])
    assert_sampled_throughout report, seconds if seconds
    assert_ticks_add_up report, least: seconds || 0, most: recorded.took[report["mode"]]
  end

  def assert_sampled_throughout(report, seconds)
    assert_operator total(report, "Clocks.last_work"), :>, 0
    seen = report["functions"].sum { |function| function["name"] == "(lost)" ? 0 : function["self"] }
    timing { assert_operator seen, :>, seconds / 4 }
  end

  # Objects are not sampled once there is a second Ractor.
  def assert_counted(report, file, every)
    assert_ticks_add_up report
    return assert_operator report.dig("samples", "lost", "ractors"), :>, 0 if File.read(file).include?("Ractor.new")

    assert_shown report, file if every == "1" && report["mode"] == "alloc"
    assert_operator total(report, "Clocks.last_work"), :>=, every == "1" ? 5000 : 1 if own_clocks
  end
end
