# frozen_string_literal: true

require_relative "native_helper"

# The names, files and lines of native frames, and where they end up.
class NativeNamesTest < RbLensTest
  include NativeHelper

  SOURCE = File.join(SPECIMENS, "specimen.c")
  HOT_LINE = File.readlines(SOURCE).index { |line| line.include?("the hot line") } + 1

  on_each_engine("inlined_functions_have_their_files_and_lines") do
    assert_hot_line record_native("Specimen.burn(0.2)")
  end

  on_each_engine("a_debug_link_is_followed") do
    from = specimen(into: scratch)
    run!("objcopy", "--only-keep-debug", "specimen.so", "specimen.debug")
    run!("objcopy", "--strip-all", "--add-gnu-debuglink=specimen.debug", "specimen.so")
    assert_hot_line record_native("Specimen.burn(0.2)", from: from)
  end

  # The files of Debian's libc6-dbg can be found only by build id.
  on_each_engine("a_debug_file_is_found_by_build_id") do
    skip "this Ruby does not use glibc" if MUSL
    skip "libc6-dbg is not installed" if Dir["/usr/lib/debug/.build-id/*"].empty?
    assert_includes shares_from(record_native("Specimen.in_handler(0.1)"), "raise").keys.join, "pthread_kill_impl"
  end

  on_each_engine("without_symbols_a_function_is_its_offset") do
    from = specimen(into: scratch)
    offsets = run!("nm", "specimen.so").out.scan(/^0*(\h+) t (\w+)/).to_h(&:reverse)
    run!("strip", "specimen.so")
    names = offsets.values_at("burn", "specimen_burn").map { |offset| "specimen.so+0x#{offset}" }
    assert_mostly ["Specimen.burn", *names], record_native("Specimen.burn(0.2)", from: from)
  end

  on_each_engine("a_library_loaded_in_mid_run_is_demangled") do
    recorded = record_native("Specimen.burn(0.5); Specimen.plugin(#{plugin("alpha").dump}, 2000, false)")
    assert_mostly ["Specimen.plugin", "plugin", "plugin_run", "void alpha::churn<long>(long)"], recorded, least: 0.5
  end

  def test_a_recording_needs_no_library_and_every_export_has_its_frames
    @engine = "inproc"
    recorded = record_native("Specimen.burn(0.2)", from: specimen(into: scratch))
    build_id = run!("readelf", "-n", "specimen.so").out[/Build ID: (\h+)/, 1]
    File.delete(scratch("specimen.so"))
    assert_includes rblens!("report", recorded.path).out, "specimen_inlined"
    exports = %w[firefox pprof speedscope collapsed flamegraph callgrind cpuprofile graphviz].to_h do |format|
      bytes = rblens!("export", recorded.path, "--format", format).out.b
      [format, bytes.start_with?("\x1F\x8B".b) ? run!("gzip", "-dc", stdin_data: bytes).out.b : bytes]
    end
    exports.each { |format, bytes| assert bytes.include?("specimen_inlined"), format }
    assert_includes exports["pprof"], build_id
    assert_includes exports["firefox"], "Native code"
  end

  def test_a_short_program_is_seen_while_libcs_debug_file_would_be_unpacked
    libruby = File.read("/proc/self/maps")[%r{/\S*libruby\S*}] || RbConfig.ruby
    own = run!("readelf", "-SW", libruby).out.match?(/\.debug_info .* C /)
    skip "this Ruby's own debug sections are compressed, and unpacking them delays the first samples" if own
    @engine = "attach"
    recorded = record_native("Specimen.burn(0.1)", "--native-all", ruby: ["--disable-gems"])
    timing { assert_operator total(recorded.report, "specimen_burn"), :>, 0.04 }
  end

  private

  def assert_hot_line(recorded)
    inlined = function(recorded.report, "specimen_inlined")
    assert_equal ["native", SOURCE, HOT_LINE - 1], inlined.values_at("kind", "file", "line")
    assert_equal HOT_LINE.to_s, inlined["lines"].max_by(&:last).first
    assert_mostly %w[Specimen.burn burn specimen_burn specimen_inlined], recorded
  end
end
