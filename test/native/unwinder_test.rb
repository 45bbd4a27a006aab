# frozen_string_literal: true

require_relative "../test_helper"

# The unwinder alone, on the stack of a small program: on each architecture, and with its file damaged FUZZ_RUNS times.
class UnwinderTest < RbLensTest
  RUNS = Integer(ENV.fetch("FUZZ_RUNS", "600"))
  UNWIND = File.join(BUILD, "test/native_unwind")
  OWN = %w[main dump_recursive dump_recursive dump_recursive dump_growing dump_inlined dump_leaf].freeze

  def test_this_machines_code_from_either_compiler
    assert_whole dump("cc", "-fomit-frame-pointer")
    assert_whole dump("cc", "-fno-omit-frame-pointer", "-gdwarf-4", "-gz")
    assert_whole dump("clang") if installed?("clang")
  end

  def test_arm64_with_and_without_signed_return_addresses
    compiler = "aarch64-linux-gnu-gcc"
    skip "it needs #{compiler} and qemu-aarch64" unless installed?(compiler) && installed?("qemu-aarch64")
    assert_whole dump(compiler, "-fomit-frame-pointer", runner: "qemu-aarch64")
    assert_whole dump(compiler, "-mbranch-protection=standard", runner: %w[qemu-aarch64 -cpu max])
    assert_whole with_wider_signatures(dump(compiler, runner: "qemu-aarch64"))
  end

  def test_corrupt_files_and_stacks
    files = dump("cc")
    # libelf loses a section's bytes when its header is corrupt. The other tests would find a leak of ours.
    File.write(scratch("leaks"), "leak:libelf.so\n")
    out = run!("timeout", (20 + (RUNS / 10)).to_s, UNWIND, *files, RUNS.to_s, *parts_of(files.first).map(&:to_s),
               env: { "LSAN_OPTIONS" => "suppressions=#{scratch("leaks")}:print_suppressions=0" }).out
    # Some runs must succeed and some must fail, or the corruption is not testing enough.
    assert_includes 1...RUNS, out.to_i
  end

  private

  def installed?(program)
    system("command -v #{program} >/dev/null")
  end

  def dump(compiler, *flags, runner: nil)
    run!(compiler, "-O2", "-g", "-static", "-Wl,--eh-frame-hdr", "-D_GNU_SOURCE", "-I#{ROOT}/src", *flags,
         "#{__dir__}/specimens/dump.c", "#{ROOT}/src/elf/registers.c", "-o", "dump")
    File.binwrite(scratch("stack"), run!(*runner, "./dump").out)
    [scratch("dump"), scratch("stack")]
  end

  # As a kernel with addresses of 39 bits signs them. The first word is the pc, which is not signed.
  def with_wider_signatures(files)
    pc, *rest = File.binread(files.last).unpack("Q*")
    signed = rest.map { |word| (0x400000...0x800000).cover?(word) ? word | (0x155 << 39) : word }
    files.tap { File.binwrite(files.last, [pc, *signed].pack("Q*")) }
  end

  def assert_whole(files)
    names = run!(UNWIND, *files).out.lines(chomp: true)
    assert_equal ["_start", [*OWN, "1 whole"]], [names.first, names.drop_while { |name| name != "main" }]
  end

  # Where the headers and the sections that we read are. The program's own entries come first in each.
  def parts_of(program)
    sections = run!("readelf", "-SW", program).out.scan(/ (\.\S+) +[A-Z_0-9]+ +\h{16} (\h+) (\h+)/)
    read = sections.select { |name, _, _| name.match?(/eh_frame|debug_|symtab|strtab|note/) }
    parts = read.flat_map { |_, offset, size| [offset.hex, size.hex, offset.hex, [size.hex, 400].min] }
    [0, 700, File.binread(program, 8, 40).unpack1("Q"), sections.size * 64, *parts]
  end
end
