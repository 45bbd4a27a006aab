# frozen_string_literal: true

# Makes each Ruby release's layout tables, and adds them to src/vm/layouts unless the release before it has the same.
#
#     ruby tools/layout/generate.rb SOURCE_DIR...
#
# A SOURCE_DIR is a release's unpacked source, or a checkout. It needs zig, or the one that ZIG names, which has a C
# compiler and the system headers for every platform. The Ruby that runs this lends its config.h, so it must be one for
# Linux with glibc; its version does not matter.
require "fileutils"
require_relative "ruby_source"

# The files in src/vm/layouts. Each has the fields that all platforms share, and then the rest for each platform.
module LayoutTables
  ROOT = File.expand_path("../..", __dir__)
  DIRECTORY = File.join(ROOT, "src/vm/layouts")
  NOTICE = "/* Made by tools/layout/generate.rb. */\n"
  WIDTH = 120
  FIELDS = File.read("#{ROOT}/src/vm/layout.h").scan(/^ +int32_t (.*?);/).join(", ").split(", ").freeze

  # For each macro of src/vm/layout.c, its C libraries and zig's target for each.
  SYSTEMS = {
    "X86_64_LINUX" => { "RBL_GLIBC" => "x86_64-linux-gnu", "RBL_MUSL" => "x86_64-linux-musl" },
    "ARM64_LINUX" => { "RBL_GLIBC" => "aarch64-linux-gnu", "RBL_MUSL" => "aarch64-linux-musl" },
    "X86_64_MACOS" => { "RBL_LIBSYSTEM" => "x86_64-macos" },
    "ARM64_MACOS" => { "RBL_LIBSYSTEM" => "aarch64-macos" }
  }.freeze

  class << self
    def add(source)
      version = source.version
      text = format_tables(source)
      earlier = version_before(version)
      if earlier && File.read(path_of(earlier)) == heading(earlier) + text
        FileUtils.rm_f(path_of(version))
        puts "#{version.join(".")} has the layouts of #{earlier.join(".")}"
      else
        File.write(path_of(version), heading(version) + text)
        puts "wrote #{path_of(version).delete_prefix("#{ROOT}/")}"
      end
      write_index
    end

    private

    def versions
      Dir.children(DIRECTORY).grep(/\Aruby_/).map { |name| name.scan(/\d+/).map(&:to_i) }.sort
    end

    def version_before(version)
      versions.reverse.find { |other| other[0, 2] == version[0, 2] && (other <=> version).negative? }
    end

    def path_of(version)
      File.join(DIRECTORY, "ruby_#{version.join("_")}.inc")
    end

    def heading(version)
      "#{NOTICE}#define SHARED .since = \"#{version.join(".")}\", \\\n"
    end

    def write_index
      includes = versions.map { |version| "#include \"#{File.basename(path_of(version))}\"\n" }
      File.write(File.join(DIRECTORY, "all.inc"), NOTICE + includes.join)
    end

    def format_tables(source)
      tables = source.probe(SYSTEMS.values.flat_map(&:values)).transform_values { |values| initializers(values) }
      shared = tables.values.inject(:&)
      rest = SYSTEMS.map { |name, targets| format_system(name, targets.transform_values { |t| tables[t] - shared }) }
      "#{wrap(shared.join(", ")).join(" \\\n")}\n#{rest.join}#undef SHARED\n"
    end

    # C libraries that agree share a table.
    def format_system(name, fields_by_libc)
      tables = fields_by_libc.keys.group_by(&fields_by_libc).flat_map do |fields, libcs|
        wrap("{SHARED, .libcs=#{libcs.join("|")}, #{fields.join(", ")}},")
      end
      "#ifdef #{name}\n#{tables.join("\n")}\n#endif\n"
    end

    def initializers(values)
      unknown = values.keys - FIELDS
      abort "layout.h lacks #{unknown.join(", ")}" unless unknown.empty?
      FIELDS.map { |name| ".#{name}=#{values.fetch(name, -1)}" }
    end

    def wrap(text)
      text.scan(/(.{1,#{WIDTH - 3}})(?: |\z)/o).map { |line,| " #{line}" }
    end
  end
end

abort "usage: ruby #{$PROGRAM_NAME} SOURCE_DIR..." if ARGV.empty?
ARGV.map { |directory| RubySource.new(directory) }.sort_by(&:version).each { |source| LayoutTables.add(source) }
