# frozen_string_literal: true

require_relative "../test_helper"

# Everything that is built on macOS compiles for it without a warning, and calls only what its C library has. zig has
# the headers and the list of symbols. Ruby's headers are this machine's.
class MacosCompileTest < RbLensTest
  ZIG = File.join(ENV.fetch("RBLENS_TOOLS", ""), "tools/zig/bin/zig")
  PRODUCT = %w[src/{base,profile,format,vm,record,analysis,report,export,import,push,cli,inproc}/*.c
               ext/rblens/*.c].freeze
  TESTS = Dir.glob("test/c/**/*.c", base: ROOT).grep_v(%r{/(elf|unwind|bpf|remote|failure)/}).freeze
  RUBY = [*RbConfig::CONFIG.values_at("rubyhdrdir", "rubyarchhdrdir").flat_map { ["-isystem", _1] },
          "-DHAVE_STRLCPY", "-DHAVE_STRLCAT", "-D_XOPEN_SOURCE", "-D_DARWIN_C_SOURCE", "-std=gnu11"].freeze
  ELSEWHERE = /\A_(rb_|ruby_|st_|(de|in)flate|crc32|adler32|(un)?compress)/.freeze

  def setup
    skip "zig is not installed. Run tools/setup ci" unless File.executable?(ZIG)
    File.write(scratch("rblens_viewer.h"), run!("sh", "#{ROOT}/src/viewer/embed.sh").out)
  end

  def zig(target, *arguments)
    run_command(ZIG, "cc", "-target", target, *arguments, env: { "ZIG_LOCAL_CACHE_DIR" => scratch("cache") })
  end

  def compile(target, source)
    flags = source.match?(%r{\A(src/inproc|ext)/}) ? RUBY : %w[-std=c11]
    object = scratch("#{source.tr("/", "_")}.o")
    run = zig(target, *%w[-O0 -g0 -fno-sanitize=all -Wall -Wextra -Werror -D_GNU_SOURCE -I.], *flags, "-I#{ROOT}/src",
              "-I#{ROOT}/test/c", "-c", File.join(ROOT, source), "-o", object)
    assert run.status.success?, run.err
    object
  end

  %w[aarch64-macos x86_64-macos].each do |target|
    define_method("test_the_product_builds_for_#{target.tr("-", "_")}") do
      objects = Dir.glob(PRODUCT, base: ROOT).map { |source| compile(target, source) }
      missing = zig(target, *objects, "-o", "rblens").err.scan(/undefined symbol: (\w+)/).flatten
      assert_empty %w[_rb_profile_frames _deflate] - missing
      assert_empty missing.grep_v(ELSEWHERE)
    end
  end

  def test_the_tests_of_make_check_compile
    refute_empty(TESTS.map { |source| compile("aarch64-macos", source) })
  end
end
