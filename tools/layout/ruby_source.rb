# frozen_string_literal: true

require "erb"
require "fileutils"
require "open3"
require "rbconfig"
require "tmpdir"

# One release's source tree, against which probe.c is compiled. Nothing is written into it.
class RubySource
  OURS = File.expand_path("../../src", __dir__)
  FLAGS = %w[-c -w -g0 -O0 -fno-sanitize=undefined -std=gnu11 -DRUBY_EXPORT].freeze
  TAG = /@rblens (number|bit) (\w+)\0/.freeze
  TAG_SIZE = 64

  def initialize(directory)
    @directory = File.expand_path(directory)
    abort "#{directory} has no vm_core.h. Give the directory of Ruby's unpacked source." unless read("vm_core.h")
  end

  def version
    @version ||= begin
      text = read("include/ruby/version.h") + read("version.h")
      parts = %w[API_VERSION_MAJOR API_VERSION_MINOR VERSION_TEENY].map { |name| text[/define RUBY_#{name} (\d+)/, 1] }
      (text.match(/define RUBY_VERSION "(\d+)\.(\d+)\.(\d+)"/)&.captures || parts).map { |part| Integer(part) }
    end
  end

  # For each of zig's `targets`, the fields that this release has there, by name.
  def probe(targets)
    Dir.mktmpdir do |dir|
      generate_headers(dir)
      includes = [dir, @directory, "#{@directory}/include", RbConfig::CONFIG.fetch("rubyarchhdrdir"), OURS]
      targets.to_h do |target|
        run(ENV.fetch("ZIG", "zig"), "cc", "-target", target, *FLAGS, *includes.map { |path| "-I#{path}" },
            "#{__dir__}/probe.c", "-o", "#{dir}/probe.o")
        [target, fields_in(File.binread("#{dir}/probe.o"))]
      end
    end
  end

  private

  def fields_in(object)
    fields = {}
    object.scan(TAG) do |kind, name|
      value = object[(Regexp.last_match.begin(0) + TAG_SIZE)..]
      fields[name] = kind == "number" ? value.unpack1("q<") : value.unpack1("b*").index("1")
    end
    fields
  end

  def read(name)
    path = File.join(@directory, name)
    File.binread(path) if File.exist?(path)
  end

  def run(*command)
    _, errors, status = Open3.capture3(*command)
    abort "#{command.first(4).join(" ")} failed for Ruby #{version.join(".")}:\n#{errors}" unless status.success?
  end

  def generate_headers(dir)
    File.binwrite("#{dir}/objspace.h", objspace)
    File.write("#{dir}/probes.h", "")
    File.write("#{dir}/id.h", id_header) unless read("id.h")
    FileUtils.mkdir_p("#{dir}/prism")
    %w[prism/ast.h prism/diagnostic.h].each do |name|
      next if read(name) || !read("prism/templates/include/#{name}.erb")

      run(RbConfig.ruby, "-C", @directory, "prism/templates/template.rb", "include/#{name}", "#{dir}/#{name}")
    end
  end

  # The collector's struct is in no header, so its file is compiled as far as the end of it.
  def objspace
    (read("gc/default/default.c") || read("gc.c"))&.slice(/\A.*?^\} rb_objspace_t;\n/m) or
      abort "#{@directory} defines no rb_objspace_t in gc/default/default.c or gc.c. Tell #{__FILE__} where it is."
  end

  # An old tree's own ERB driver does not run on a new Ruby. The template expects the variable `erb`.
  def id_header
    erb = ERB.new(read("template/id.h.tmpl"), trim_mode: "%-")
    erb.filename = "#{@directory}/template/id.h.tmpl"
    erb.result(binding)
  end
end
