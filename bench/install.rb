# frozen_string_literal: true

# How long `gem install` of the source gem takes.
require "etc"
require "tmpdir"
require_relative "estimate"

RUNS = Integer(ENV.fetch("RUNS", "3"))
TARGET_SECONDS = 20
GEM = [RbConfig.ruby, "-rrubygems/gem_runner", "-e", "Gem::GemRunner.new.run(ARGV)", "--"].freeze

def gem!(*arguments, **options)
  system({ "MAKEFLAGS" => nil, "MAKELEVEL" => nil }, *GEM, *arguments, out: File::NULL, exception: true, **options)
end

def clocks
  [Process.clock_gettime(Process::CLOCK_MONOTONIC), Process.times.then { _1.cutime + _1.cstime }]
end

Dir.mktmpdir do |directory|
  gem!("build", "-q", "rblens.gemspec", "-o", "#{directory}/rblens.gem", chdir: File.expand_path("..", __dir__))
  runs = Array.new(RUNS) do |run|
    before = clocks
    gem!("install", "--local", "-N", "--install-dir", "#{directory}/#{run}", "#{directory}/rblens.gem")
    clocks.zip(before).map { |ended, began| ended - began }
  end
  wall, cpu = runs.transpose.map { |values| Bench::Estimate.of(values) }
  puts "\ngem install on #{Etc.nprocessors} cores: #{wall} s, and #{cpu} CPU seconds. #{wall.verdict(TARGET_SECONDS)}"
end
