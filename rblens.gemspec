# frozen_string_literal: true

Gem::Specification.new do |spec|
  spec.name = "rblens"
  spec.version = File.read(File.join(__dir__, "src/base/version.h"))[/RBL_VERSION "(.+)"/, 1]
  spec.summary = "A sampling profiler for Ruby that sees every thread, the GVL and the GC"
  spec.authors = ["The rblens authors"]
  spec.license = "MIT"
  spec.required_ruby_version = ">= 2.7"
  spec.metadata["rubygems_mfa_required"] = "true"

  patterns = %w[LICENSE *.md docs/**/*.{md,png} exe/* lib/**/*.rb sig/**/*.rbs src/**/* ext/rblens/*.{c,h,rb}]
  spec.files = Dir.glob(patterns, base: __dir__).select { |path| File.file?(File.join(__dir__, path)) }
                  .grep_v(%r{\Aext/rblens/src_}).sort
  spec.bindir = "exe"
  spec.executables = ["rblens"]
  spec.extensions = ["ext/rblens/extconf.rb"]
end
