# frozen_string_literal: true

# Makes the layout table of each Ruby release, and adds it to src/vm/layouts unless the release before it has the same.
#
#     ruby tools/layout/generate.rb SOURCE_DIR...
#
# A SOURCE_DIR is a release's unpacked source, or a checkout. The Ruby that runs this lends its config.h, so it must be
# one for x86-64 Linux with glibc; its version does not matter.
require "fileutils"
require_relative "ruby_source"

# The files in src/vm/layouts.
module LayoutTables
  ROOT = File.expand_path("../..", __dir__)
  DIRECTORY = File.join(ROOT, "src/vm/layouts")
  NOTICE = "/* Made by tools/layout/generate.rb. */\n"
  WIDTH = 120

  class << self
    def add(version, values)
      fields = format_fields(values)
      earlier = versions.reverse.find { |other| other[0, 2] == version[0, 2] && (other <=> version).negative? }
      if earlier && File.read(path_of(earlier)).end_with?(fields)
        FileUtils.rm_f(path_of(version))
        puts "#{version.join(".")} has the layout of #{earlier.join(".")}"
      else
        write(version, fields)
      end
      write_index
    end

    private

    def versions
      Dir.children(DIRECTORY).grep(/\Aruby_/).map { |name| name.scan(/\d+/).map(&:to_i) }.sort
    end

    def path_of(version)
      File.join(DIRECTORY, "ruby_#{version.join("_")}.inc")
    end

    def write(version, fields)
      File.write(path_of(version), "#{NOTICE}{.since = \"#{version.join(".")}\",\n#{fields}")
      puts "wrote #{path_of(version).delete_prefix("#{ROOT}/")}"
    end

    def write_index
      includes = versions.map { |version| "#include \"#{File.basename(path_of(version))}\"\n" }
      File.write(File.join(DIRECTORY, "all.inc"), NOTICE + includes.join)
    end

    def format_fields(values)
      names = File.read("#{ROOT}/src/vm/layout.h").scan(/^ +int32_t (.*?);/).join(", ").split(", ")
      unknown = values.keys - names
      abort "layout.h lacks #{unknown.join(", ")}" unless unknown.empty?
      text = names.map { |name| ".#{name}=#{values.fetch(name, -1)}" }.join(", ")
      "#{text}},".gsub(/(.{1,#{WIDTH - 1}})(?: |\z)/o, " \\1\n")
    end
  end
end

abort "usage: ruby #{$PROGRAM_NAME} SOURCE_DIR..." if ARGV.empty?
sources = ARGV.map { |directory| RubySource.new(directory) }
sources.sort_by(&:version).each { |source| LayoutTables.add(source.version, source.probe) }
