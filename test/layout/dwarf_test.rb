# frozen_string_literal: true

require_relative "../test_helper"

# The DWARF reader, on libraries compiled with -g from the header that Ruby 2.6 to 3.2 install for their JIT.
class DwarfTest < RbLensTest
  FIELDS = File.read("#{ROOT}/src/vm/layout.h").scan(/^ +int32_t (.*?);/).join(", ").split(", ")
  # The header has all of the VM but the collector.
  UNDESCRIBED = FIELDS.grep(/\Agc_/)
  HEADERS = Dir["{#{RbConfig::CONFIG["rubyarchhdrdir"]},#{ENV.fetch("RBLENS_TOOLS", "/nonexistent")}/rubies/*/" \
                "include/*/*}/rb_mjit_min_header-*.h"].to_h { |path| [path[/(\d+\.\d+\.\d+)\.h\z/, 1], path] }
  VERSION = HEADERS.keys.first
  WRONG = "4.0.0"
  SOURCES = Dir["#{ROOT}/{test/layout/read_dwarf,src/base/{error,dynamic_library,container_file}}.c",
                "#{ROOT}/src/{remote/layout_from_dwarf,vm/layout,elf/{libdw,debug_files,dwarf_types}}.c"]
  NO_TYPES = /has no DWARF for Ruby's own types.*Install/.freeze
  CACHE = Dir.mktmpdir("rblens-dwarf")
  Minitest.after_run { FileUtils.remove_entry(CACHE) }

  def test_a_wrong_table_becomes_the_right_one
    HEADERS.each_key do |version|
      [WRONG, "2.5.0"].each { |start| assert_equal corrected(start, version), read!(library(version), start: start) }
    end
  end

  def test_older_dwarf_type_units_and_compressed_sections_say_the_same
    [%w[-gdwarf-2], %w[-gdwarf-4 -fdebug-types-section], %w[-gz]].each do |flags|
      assert_equal corrected, read!(library(VERSION, *flags)), flags.join(" ")
    end
  end

  def test_a_patched_struct_moves_what_follows_it
    layout = read!(patched { |text| text.sub("struct rb_thread_struct {") { |start| "#{start} long padding[5];" } })

    assert_equal table(VERSION)["th_ec"] + 40, layout["th_ec"]
    assert_equal table(VERSION)["th_status_bit"] + 320, layout["th_status_bit"]
    assert_equal table(VERSION)["vm_objspace"], layout["vm_objspace"]
  end

  def test_members_are_found_within_unnamed_ones
    source = "struct rb_vm_struct { long a; union { struct { long b, living_threads; }; }; } vm; " \
             "struct rb_thread_struct { long lt_node, ec, status; } thread;"

    assert_equal [16, -1], read!(compile(scratch("small.so"), source)).values_at("ractor_threads", "th_name")
  end

  def test_a_ruby_without_an_essential_member_is_refused_by_name
    assert_refused(/no rb_execution_context_struct.vm_stack_size.*Upgrade rblens/,
                   patched { |text| text.gsub(/\bvm_stack_size\b/, "renamed") })
  end

  def test_a_file_without_rubys_types_gives_a_hint
    assert_refused NO_TYPES, compile(scratch("other.so"), "struct other { int a; } other;")
    assert_refused NO_TYPES, split(library, "/lib/libruby.so", "/elsewhere/libruby.debug"), root: scratch("root")
  end

  def test_a_debug_file_is_found_by_build_id
    id = run!("readelf", "-n", library).out[/Build ID: (\h+)/, 1]
    path = split(library, "/lib/libruby.so", "/usr/lib/debug/.build-id/#{id[0, 2]}/#{id[2..]}.debug")

    assert_equal corrected, read!(path, root: scratch("root"))
  end

  def test_a_debug_file_is_found_by_its_link
    [library, library(VERSION, "-Wl,--build-id=none")].product(%w[/lib /lib/.debug /usr/lib/debug/lib]) do |file, place|
      FileUtils.rm_rf(scratch("root"))
      path = split(file, "/lib/libruby.so", "#{place}/libruby.debug")

      assert_equal corrected, read!(path, root: scratch("root")), place
    end
  end

  def test_a_debug_file_is_found_without_a_root
    assert_equal corrected, read!(scratch("root", split(library, "/lib/libruby.so", "/lib/libruby.debug")))
  end

  def test_the_debug_file_of_another_build_is_passed_over
    [library, library(VERSION, "-Wl,--build-id=none")].each do |file|
      path = split(file, "/lib/libruby.so", "/lib/libruby.debug")
      FileUtils.cp(library(VERSION, "-gz"), scratch("root/lib/libruby.debug"))

      assert_refused NO_TYPES, path, root: scratch("root")
    end
  end

  def test_an_absolute_symlink_is_followed_within_the_root
    path = split(library, "/lib/libruby.so", "/store/libruby.debug")
    File.symlink("/store/libruby.debug", scratch("root/lib/libruby.debug"))

    assert_equal corrected, read!(path, root: scratch("root"))
  end

  def test_a_pipe_in_the_place_of_a_debug_file_does_not_block
    path = split(library, "/lib/libruby.so", "/elsewhere/libruby.debug")
    File.mkfifo(scratch("root/lib/libruby.debug"))

    assert_refused NO_TYPES, path, root: scratch("root")
  end

  def test_what_is_not_elf_is_refused
    ["", "#!/bin/sh\n", "\x7FELF"].each do |bytes|
      File.binwrite(scratch("bad"), bytes)

      assert_refused(/not a 64-bit little-endian ELF file/, scratch("bad"))
    end
  end

  def test_corrupt_files_neither_crash_nor_hang
    random = Random.new(1)
    whole = File.binread(library)
    150.times do |round|
      bytes = (round % 10).zero? ? whole[0, random.rand(whole.size)] : whole.dup
      (1 << (round % 11)).times { bytes.setbyte(random.rand(bytes.size), random.rand(256)) }
      File.binwrite(scratch("bad"), bytes)
      run = read(scratch("bad"))

      assert_includes [0, 1], run.status.exitstatus, "round #{round}: #{run.err}"
      assert_predicate parse(run)["cfp_size"], :positive?
    end
  end

  def test_a_build_without_libdw_names_the_package
    run = run_command(reader("-DRBL_PORTABLE"), WRONG, library, "")

    assert_match(/Install libdw-dev/, run.err)
  end

  def test_a_libdw_that_does_not_load_names_the_package
    File.write(scratch("libdw.so.1"), "")
    run = run_command(reader, WRONG, library, "", env: { "LD_LIBRARY_PATH" => scratch })

    assert_match(/cannot load libdw.*Install libdw1/, run.err)
  end

  private

  def cached(*key)
    File.join(CACHE, key.join).tap { |path| yield path unless File.exist?(path) }
  end

  def reader(*flags)
    cached("reader", *flags) do |path|
      run!("gcc", "-std=c11", "-D_GNU_SOURCE", "-I#{ROOT}/src", *flags, *SOURCES, "-lz", "-lm", "-ldl", "-o", path)
    end
  end

  def compile(path, source, *flags)
    run!("gcc", "-w", "-g", "-fno-eliminate-unused-debug-types", "-shared", "-fPIC", "-O1", "-Wl,--build-id", *flags,
         "-xc", "-", "-o", path, stdin_data: source)
    path
  end

  def library(version = VERSION, *flags)
    skip "no Ruby here has an rb_mjit_min_header" unless version
    cached(version, *flags) { |path| compile(path, File.read(HEADERS[version]), *flags) }
  end

  def patched
    library
    compile(scratch("patched.so"), yield(File.read(HEADERS[VERSION])))
  end

  # Puts a stripped copy of `file` and its debug file under a root.
  def split(file, path, debug_path)
    stripped, debug = [path, debug_path].map { |name| scratch("root", name) }
    FileUtils.mkdir_p([File.dirname(stripped), File.dirname(debug)])
    run!("objcopy", "--only-keep-debug", file, debug)
    run!("objcopy", "--strip-all", "--add-gnu-debuglink=#{debug}", file, stripped)
    path
  end

  def parse(run)
    FIELDS.zip(run.out.split.map(&:to_i)).to_h
  end

  def table(version)
    parse(run!(reader, version))
  end

  def corrected(start = WRONG, version = VERSION)
    table(version).merge(table(start).slice(*UNDESCRIBED))
  end

  def read(path, start: WRONG, root: "")
    run_command("timeout", "20", reader, start, path, root)
  end

  def read!(path, **options)
    run = read(path, **options)

    assert_predicate run.status, :success?, run.err
    parse(run)
  end

  def assert_refused(message, path, **options)
    run = read(path, **options)

    assert_match message, run.err
    assert_equal table(WRONG), parse(run)
  end
end
