# frozen_string_literal: true

# Makes the layout table of one Ruby release, and adds it to src/vm/layouts unless the release before it has the same.
#
#     RUBY tools/layout/generate.rb SOURCE_DIR
#
# SOURCE_DIR is the release's unpacked source. The Ruby that runs this lends its config.h, so it should be of the same
# minor version, on x86-64 Linux.
require "fileutils"
require "open3"
require "rbconfig"
require "tmpdir"

# Compiles probe.c against a source tree, and writes what it prints as a C initializer.
class LayoutGenerator
  ROOT = File.expand_path("../..", __dir__)
  TABLES = File.join(ROOT, "src/vm/layouts")
  NOTICE = "/* Made by tools/layout/generate.rb. */\n"
  WIDTH = 120

  def initialize(source)
    @source = File.expand_path(source)
    abort "#{source} has no vm_core.h. Give the directory of Ruby's unpacked source." unless read("vm_core.h")
  end

  def run
    fields = format_fields(probe)
    earlier = tables.reverse.find { |other| other[0, 2] == version[0, 2] && (other <=> version).negative? }
    if earlier && File.read(path_of(earlier)).end_with?(fields)
      puts "#{version.join(".")} has the layout of #{earlier.join(".")}"
    else
      write(fields)
    end
  end

  private

  def read(name)
    path = File.join(@source, name)
    File.binread(path) if File.exist?(path)
  end

  def version
    @version ||= begin
      text = read("include/ruby/version.h") + read("version.h")
      %w[API_VERSION_MAJOR API_VERSION_MINOR VERSION_TEENY].map { |name| Integer(text[/define RUBY_#{name} (\d+)/, 1]) }
    end
  end

  def tables
    Dir.children(TABLES).grep(/\Aruby_/).map { |name| name.scan(/\d+/).map(&:to_i) }.sort
  end

  def path_of(release)
    File.join(TABLES, "ruby_#{release.join("_")}.inc")
  end

  def write(fields)
    File.write(path_of(version), "#{NOTICE}{.since = \"#{version.join(".")}\",\n#{fields}")
    includes = tables.map { |release| "#include \"#{File.basename(path_of(release))}\"\n" }
    File.write(File.join(TABLES, "all.inc"), NOTICE + includes.join)
    puts "wrote #{path_of(version).delete_prefix("#{ROOT}/")}"
  end

  def capture(*command)
    output, errors, status = Open3.capture3(*command)
    abort "#{command.first} failed:\n#{errors}" unless status.success?
    output
  end

  # The collector's struct is in no header, so its file is compiled as far as the end of it.
  def objspace
    (read("gc/default/default.c") || read("gc.c"))[/\A.*?^\} rb_objspace_t;\n/m]
  end

  # A release's tarball has these headers, but a checkout does not.
  def generate_headers(dir)
    ruby = [RbConfig.ruby, "-C", @source]
    File.write("#{dir}/id.h", capture(*ruby, "tool/generic_erb.rb", "template/id.h.tmpl")) unless read("id.h")
    FileUtils.mkdir_p("#{dir}/prism")
    %w[prism/ast.h prism/diagnostic.h].each do |name|
      next if read(name) || !read("prism/templates/include/#{name}.erb")

      capture(*ruby, "prism/templates/template.rb", "include/#{name}", "#{dir}/#{name}")
    end
  end

  def probe
    Dir.mktmpdir do |dir|
      File.binwrite("#{dir}/objspace.h", objspace)
      File.write("#{dir}/probes.h", "")
      generate_headers(dir)
      includes = [dir, @source, "#{@source}/include", RbConfig::CONFIG.fetch("rubyarchhdrdir"), "#{ROOT}/src"]
      program = File.join(dir, "probe")
      capture(ENV.fetch("CC", "cc"), "-w", "-O1", "-DRUBY_EXPORT", "-ffunction-sections", "-Wl,--gc-sections",
              *includes.map { |path| "-I#{path}" },
              File.join(__dir__, "probe.c"), "-o", program)
      capture(program).lines.to_h(&:split)
    end
  end

  def format_fields(values)
    names = File.read("#{ROOT}/src/vm/layout.h").scan(/^ +int32_t (.*?);/).join(", ").split(", ")
    unknown = values.keys - names
    abort "layout.h lacks #{unknown.join(", ")}" unless unknown.empty?
    text = names.map { |name| ".#{name}=#{values.fetch(name, -1)}" }.join(", ")
    "#{text}},".gsub(/(.{1,#{WIDTH - 1}})(?: |\z)/o, " \\1\n")
  end
end

abort "usage: ruby #{$PROGRAM_NAME} SOURCE_DIR" unless ARGV.size == 1
LayoutGenerator.new(ARGV.first).run
