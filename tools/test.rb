# frozen_string_literal: true

# Runs the tests of what `make test` has built: ruby tools/test.rb RUBY...
#
# With VARIANTS=1 it also builds and tests the other forms of the product: with sanitizers, portable, and on musl.
require_relative "suites"

BUILD = ENV.fetch("BUILD", "build")
LINUX = RUBY_PLATFORM.include?("linux")
TRUTH = Suites.files("test/engine/truth_test.rb")
HAZARDS = Suites.files("test/engine/hazards_test.rb")
RECORD = Suites.files("test/cli/record*_test.rb")
READING = Suites.files("test/{cli,report}/*_test.rb") - RECORD

def attach(*names)
  names.map { |name| "test/attach/#{name}_test.rb" }
end

def c_tests(suites, build, title)
  (Suites.files("test/c/**/*_test.c") - (LINUX ? [] : Suites.files("test/c/native/*"))).each do |source|
    name = source.delete_prefix("test/c/").delete_suffix(".c")
    suites.run("#{title} #{name}", [File.join(build, "test", name)])
  end
end

def ruby_tests(suites, ruby, groups, env = {})
  version = Suites.version(ruby)
  groups.each { |title, files| suites.run("Ruby #{version} #{title}", Suites.minitest(ruby, files), env) }
end

def native_tests(suites, ruby, names, env = {})
  files = names.map { |name| "test/native/#{name}_test.rb" }
  ruby_tests(suites, ruby, { "native #{names.join(", ")}" => files }, env) if LINUX
end

# These run under this Ruby, and attach to `target`.
def attach_tests(suites, target, groups, env = {})
  return unless LINUX

  groups.each do |title, files|
    suites.run("Attached to Ruby #{Suites.version(target)}: #{title}", Suites.minitest(RbConfig.ruby, files),
               env.merge("TARGET_RUBY" => target))
  end
end

def variant(name, *arguments)
  build = File.join(BUILD, name)
  system({ "MAKEFLAGS" => nil }, "make", "-s", "-j2", "BUILD=#{build}", "WERROR=1", *arguments,
         chdir: Suites::ROOT, exception: true)
  build
end

def sanitized(suites, ruby)
  build = variant("sanitized", "CC=clang", "SANITIZE=1", "binary", "c-tests")
  c_tests(suites, build, "ASan and UBSan")
  ruby_tests(suites, ruby, { "reading, with ASan and UBSan" => READING }, "BUILD" => build)
  attach_tests(suites, ruby, { "with ASan and UBSan" => attach("fuzz", "views", "refusals") }, "BUILD" => build)
  native_tests(suites, ruby, %w[unwinder], "BUILD" => build)
end

def variants(suites, rubies)
  sanitized(suites, rubies.first)
  build = variant("musl", "CC=tools/musl-cc", "binary", "c-tests")
  c_tests(suites, build, "musl")
  attach_tests(suites, rubies.first, { "from musl" => attach("views") }, "BUILD" => build)
  ENV.fetch("RBLENS_OLD_RUBIES").split.each { |ruby| attach_tests(suites, ruby, { "stacks" => attach("stacks") }) }
  [rubies.first, rubies.last].uniq.each do |ruby|
    build = variant("portable", "CC=clang", "PORTABLE=1", "RUBY=#{ruby}", "all", "c-tests")
    groups = { "portable hazards" => HAZARDS, "portable reading" => READING,
               "portable calls" => Suites.files("test/portable/*_test.rb") }
    ruby_tests(suites, ruby, groups, "BUILD" => build)
  end
end

suites = Suites.new
c_tests(suites, BUILD, "C")
ARGV.each do |ruby|
  ruby_tests(suites, ruby, { "engine" => Suites.files("test/engine/*_test.rb") - TRUTH - HAZARDS, "hazards" => HAZARDS,
                             "gem" => Suites.files("test/gem/*_test.rb"), "record" => RECORD })
  attach_tests(suites, ruby, { "stacks" => attach("stacks"), "hazards" => attach("hazards") })
  native_tests(suites, ruby, %w[order])
end
ruby_tests(suites, ARGV.first, { "reading" => READING, "exports" => Suites.files("test/export/*_test.rb"),
                                 "install" => Suites.files("test/install/*_test.rb") })
attach_tests(suites, ARGV.first, { "commands" => attach("record", "refusals", "rights", "views"),
                                   "layouts" => Suites.files("test/layout/*_test.rb") })
native_tests(suites, ARGV.first, %w[names real unwinder])
native_tests(suites, ARGV.last, %w[stacks use])
attach_tests(suites, ARGV.last, { "harm" => attach("harm", "fuzz"), "truth" => attach("truth") })
ruby_tests(suites, ARGV.last, { "truth" => TRUTH })
variants(suites, ARGV) if ENV["VARIANTS"]
suites.finish
