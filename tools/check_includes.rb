# frozen_string_literal: true

require "tsort"

# Fails on an include that points the wrong way, on a cycle of includes, and on two modules with one name. A module is a
# .c file with its header. ruby tools/check_includes.rb [DIRECTORY]
class IncludeCheck
  include TSort

  # What each directory of src may include, besides itself and whatever those may.
  USES = {
    "base" => [],
    "profile" => %w[base],
    "format" => %w[profile],
    "vm" => %w[profile],
    "elf" => %w[vm],
    "record" => %w[format],
    "unwind" => %w[elf record],
    "inproc" => %w[unwind],
    "remote" => %w[unwind],
    "analysis" => %w[profile],
    "report" => %w[analysis],
    "export" => %w[report format],
    "import" => %w[format],
    "push" => %w[export record],
    "cli" => %w[push import remote]
  }.freeze

  def initialize(root)
    @files = Dir.glob("**/*.{c,h}", base: root).sort
    @includes = @files.to_h do |file|
      [file, File.read(File.join(root, file)).scan(/^#include "(.+)"/).flatten & @files]
    end
    @modules = @includes.group_by { |file, _| module_of(file) }
                        .transform_values { |pairs| pairs.flat_map(&:last).map { |file| module_of(file) }.uniq }
  end

  def faults
    wrong_ways + cycles + shared_names
  end

  private

  def module_of(file)
    file.sub(/\.[ch]\z/, "")
  end

  def allowed(directory)
    [directory, *USES.fetch(directory, []).flat_map { |used| allowed(used) }]
  end

  def wrong_ways
    @includes.flat_map do |file, headers|
      own = file[/\w+/]
      headers.reject { |header| allowed(own).include?(header[/\w+/]) }
             .map { |header| "#{file} includes #{header}, but #{own} may use only #{allowed(own).uniq.join(", ")}" }
    end
  end

  def cycles
    strongly_connected_components.select { |names| names.size > 1 }.map do |names|
      edges = names.map { |name| "  #{name} -> #{((@modules.fetch(name) & names) - [name]).join(", ")}" }
      ["these include each other:", *edges].join("\n")
    end
  end

  def shared_names
    @modules.keys.group_by { |name| File.basename(name) }.values.select { |names| names.size > 1 }
            .map { |names| "#{names.join(" and ")} have one name" }
  end

  def tsort_each_node(&block)
    @modules.each_key(&block)
  end

  def tsort_each_child(name, &block)
    @modules.fetch(name).each(&block)
  end
end

faults = IncludeCheck.new(ARGV.fetch(0) { File.expand_path("../src", __dir__) }).faults
abort faults.join("\n") if faults.any?
