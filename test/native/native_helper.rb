# frozen_string_literal: true

require_relative "../support/engine_helper"

# Builds the specimens for the Ruby that runs the tests, and records them with C frames under each engine.
module NativeHelper
  include EngineHelper

  ENGINES = %w[inproc attach bpf].freeze
  SPECIMENS = File.join(__dir__, "specimens")
  BUILT = Dir.mktmpdir("rblens-native")
  Minitest.after_run { FileUtils.remove_entry(BUILT) }
  MUSL = RUBY_PLATFORM.end_with?("musl")
  FLAGS = %w[-O2 -g -fomit-frame-pointer -fPIC -shared -D_GNU_SOURCE].freeze

  # Defines a test for each engine.
  module EachEngine
    def on_each_engine(name, &test)
      ENGINES.each do |engine|
        define_method("test_#{name}_#{engine}") do
          @engine = engine
          needs_bpf if engine == "bpf"
          instance_exec(&test)
        end
      end
    end
  end

  def self.included(base)
    base.extend(EachEngine)
  end

  attr_reader :engine

  # Returns the specimen's directory. The extension's own build may have had to supply a header.
  def extension(source, *flags, into: BUILT)
    path = File.join(into, "#{File.basename(source, ".c")}.so")
    headers = RbConfig::CONFIG.values_at("rubyhdrdir", "rubyarchhdrdir") +
              Dir["#{RbLensTest::BUILD}/ext/#{RUBY_VERSION[/\d+\.\d+/]}-*"]
    includes = headers.map { |directory| "-I#{directory}" }
    run!("cc", *FLAGS, *flags, *includes, source, "-o", path) unless File.exist?(path)
    into
  end

  def specimen(*flags, **place)
    extension(File.join(SPECIMENS, "specimen.c"), *flags, **place)
  end

  def plugin(name)
    skip "Debian has no C++ library for musl" if MUSL
    File.join(BUILT, "lib#{name}.so").tap do |path|
      run!("c++", *FLAGS, "-DNAME=#{name}", File.join(SPECIMENS, "plugin.cc"), "-o", path) unless File.exist?(path)
    end
  end

  def record_native(code, *options, from: specimen, ruby: [])
    record("--native", "--interval", "1ms", *options, code: code, ruby: ["-I#{from}", "-rspecimen", *ruby])
  end

  # The stacks that have `name`, from there on, with their shares of those stacks' weight.
  def shares_from(recorded, name, *filters)
    found = Hash.new(0)
    stacks(recorded.path, *filters).each do |names, weight|
      found[names.drop(names.index(name))] += weight if names.include?(name)
    end
    refute_empty found, "no stack has #{name}"
    sum = found.values.sum
    found.transform_values { |weight| weight / sum }
  end

  def assert_mostly(expected, recorded, *filters, least: 0.9)
    shares = shares_from(recorded, expected.first, *filters)
    share = shares.sum { |names, part| names.first(expected.size) == expected ? part : 0 }
    timing { assert_operator share, :>=, least, shares.max_by(3, &:last).inspect[0, 2000] }
  end

  def share_of(recorded, name)
    total(recorded.report, name) / recorded.report["functions"].sum { |row| row["self"] }
  end
end
