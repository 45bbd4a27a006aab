# frozen_string_literal: true

# Runs the tests of what `make test` has built: ruby tools/test.rb RUBY...
#
# ONLY is a pattern for the suites to run, by their titles or their files.
# With VARIANTS=1 it also builds and tests the other forms: with sanitizers, portable, on musl and on arm64.
require_relative "suites"

BUILD = ENV.fetch("BUILD", "build")
LINUX = RUBY_PLATFORM.include?("linux")
TRUTH = Suites.files("test/engine/truth_test.rb")
HAZARDS = Suites.files("test/engine/hazards_test.rb")
RECORD = Suites.files("test/cli/record*_test.rb")
READING = Suites.files("test/{cli,report}/*_test.rb", "test/import/{formats,weights}_test.rb") - RECORD

# Two suites run at once. Those that compare times run last, so that the heavier ones are not beside them.
UNTIMED = Queue.new
TIMED = Queue.new

def files(*names)
  names.map { |name| "test/#{name}_test.rb" }
end

def c_tests(build, title)
  elsewhere = LINUX ? [] : Suites.files("test/c/{elf,unwind,bpf,remote,failure}/*")
  (Suites.files("test/c/**/*_test.c") - elsewhere).each do |source|
    name = source.delete_prefix("test/c/").delete_suffix(".c")
    UNTIMED << ["#{title} #{name}", [File.join(build, "test", name)]]
  end
end

def ruby_tests(list, ruby, groups, env = {})
  version = Suites.version(ruby)
  groups.each { |title, paths| list << ["Ruby #{version} #{title}", Suites.minitest(ruby, paths), env] }
end

def native_tests(list, ruby, names, env = {})
  paths = files(*names.map { |name| "native/#{name}" })
  ruby_tests(list, ruby, { "native #{names.join(", ")}" => paths }, env) if LINUX
end

# These run under this Ruby, and record `target` from outside.
def outside_tests(list, engine, target, names, env = {})
  return unless LINUX

  title = ["Ruby #{Suites.version(target)}", "#{engine} engine", *env["BUILD"]].join(", ")
  list << ["#{title}: #{names.join(", ")}", Suites.minitest(RbConfig.ruby, files(*names)),
           env.merge("ENGINE" => engine, "TARGET_RUBY" => target)]
end

# -O1 compiles in half the time.
def variant(name, *arguments)
  build = File.join(BUILD, name)
  system({ "MAKEFLAGS" => nil }, "make", "-s", "-j2", "BUILD=#{build}", "WERROR=1", "CFLAGS=-O1 -g1", *arguments,
         chdir: Suites::ROOT, exception: true)
  build
end

def sanitized_hazards(ruby)
  build = variant("sanitized", "CC=clang", "SANITIZE=1", "RUBY=#{ruby}", "ext")
  ruby_tests(UNTIMED, ruby, { "hazards, with ASan and UBSan" => HAZARDS }, "BUILD" => build)
end

def sanitized(ruby)
  env = { "BUILD" => variant("sanitized", "CC=clang", "SANITIZE=1", "binary", "c-tests") }
  c_tests(env["BUILD"], "ASan and UBSan")
  ruby_tests(UNTIMED, ruby, { "reading, with ASan and UBSan" => READING }, env)
  native_tests(UNTIMED, ruby, %w[unwinder], env)
  outside_tests(UNTIMED, "attach", ruby, %w[attach/fuzz], env)
  outside_tests(TIMED, "attach", ruby, %w[attach/views attach/refusals], env)
end

# Without address randomisation, which on a new kernel can put a program where ThreadSanitizer cannot follow.
def race_checked
  tests = %w[base/ring_buffer record/concurrency].map { |name| File.join(BUILD, "races/test/#{name}_test") }
  variant("races", "CC=clang", "CFLAGS=-O1 -g1 -fsanitize=thread", *tests)
  tests.each { |test| UNTIMED << ["ThreadSanitizer #{File.basename(test)}", ["setarch", "-R", test]] }
end

def portable(ruby)
  build = variant("portable", "CC=clang", "PORTABLE=1", "RUBY=#{ruby}", "all", "c-tests")
  ruby_tests(UNTIMED, ruby, { "portable hazards" => HAZARDS, "portable reading" => READING }, "BUILD" => build)
  ruby_tests(TIMED, ruby, { "portable calls" => Suites.files("test/portable/*_test.rb") }, "BUILD" => build)
end

# `make verify` has whole suites. The CPU signs return addresses, by an algorithm that is quick to emulate.
def arm64
  system({ "MAKEFLAGS" => nil }, "make", "-s", "-j2", "BUILD=#{BUILD}", "WERROR=1", "ARM64_PARTS=ext",
         "ARM64_CFLAGS=-O1", "arm64-ruby", chdir: Suites::ROOT, exception: true)
  tests = %w[gc_compact_is ractors_is_unharmed_by_time split_has_true_wall steady_growth their_own_inproc]
  command, env = Suites.arm64(BUILD, files("engine/hazards", "engine/truth", "engine/memory", "native/order"),
                              "--name", "/#{tests.join("|")}/")
  TIMED << ["arm64 under qemu", command, env.merge("QEMU_CPU" => "max,pauth-impdef=on")]
end

def variants(rubies)
  sanitized(rubies.first)
  rubies.values_at(0, -1).uniq.each { |ruby| sanitized_hazards(ruby) } # one without the GVL's hooks, and one with
  race_checked
  build = variant("musl", "CC=tools/musl-cc", "binary", "c-tests")
  c_tests(build, "musl")
  outside_tests(TIMED, "attach", rubies.first, %w[attach/views], "BUILD" => build)
  ENV.fetch("RBLENS_OLD_RUBIES").split.each { |ruby| outside_tests(TIMED, "attach", ruby, %w[attach/stacks]) }
  portable(rubies.last)
  ruby_tests(UNTIMED, rubies.last, { "macOS build" => files("darwin/compile") })
  arm64
end

ruby_tests(UNTIMED, ARGV.first, { "install" => files("install/install"), "reading" => READING,
                                  "tools" => Suites.files("test/{tools,docs}/*_test.rb") })
c_tests(BUILD, "C")
ENDS = [ARGV.first(2).last, ARGV.last].uniq # the oldest Ruby and the newest
ruby_tests(TIMED, ARGV.last, { "truth" => TRUTH })
outside_tests(TIMED, "bpf", ARGV.last, %w[attach/stacks bpf/losses], "BRIEF" => "1")
outside_tests(TIMED, "attach", ARGV.last, %w[attach/truth attach/memory attach/zjit], "BRIEF" => "1")
native_tests(TIMED, ARGV.first, %w[names])
native_tests(TIMED, ARGV.last, %w[stacks use])
outside_tests(TIMED, "attach", ARGV.first, %w[attach/record attach/refusals attach/rights attach/views attach/links])
outside_tests(TIMED, "bpf", ARGV.first, %w[attach/record attach/memory bpf/use])
ruby_tests(TIMED, ARGV.first,
           { "exports" => Suites.files("test/export/*_test.rb"), "imports" => files("import/peers", "import/truth") })
Suites.files("test/apps/*_test.rb").each do |file|
  ruby_tests(TIMED, ARGV.first, { file[%r{apps/\w+(?=_test)}] => [file] })
end
ruby_tests(TIMED, ARGV.last, { "push" => files("fleet/push") })
ruby_tests(TIMED, ARGV.first, { "agent" => files("fleet/agent") }) if LINUX
outside_tests(TIMED, "inproc", ARGV.last, %w[findings/workloads])
ruby_tests(TIMED, ARGV.last, { "causes" => files("findings/causes"), "folding" => files("findings/folding") })
ruby_tests(TIMED, ARGV.first, { "failures" => files("failure/engines") }) if LINUX
ARGV.each do |ruby|
  ruby_tests(UNTIMED, ruby, { "hazards" => HAZARDS })
  whole = ruby == ARGV.first || ENDS.include?(ruby) # `make verify` has all of it on the others
  ruby_tests(TIMED, ruby, { "engine" => whole ? Suites::ENGINE : files("engine/stacks", "engine/blocking_calls") })
  outside_tests(TIMED, "attach", ruby, %w[attach/stacks])
  outside_tests(TIMED, "bpf", ruby, ["bpf/stacks", *("bpf/syscalls" if ENDS.include?(ruby))])
  next unless ENDS.include?(ruby)

  ruby_tests(TIMED, ruby, { "gem" => Suites.files("test/gem/*_test.rb"), "record" => RECORD,
                            "continuous" => files("fleet/continuous") })
  native_tests(TIMED, ruby, %w[order])
end
# `make verify` has each Ruby. It runs the hazards under eBPF too, in an emulated system.
outside_tests(UNTIMED, "attach", ENDS.first, %w[attach/hazards])
outside_tests(UNTIMED, "attach", ARGV.last, %w[attach/harm attach/fuzz])
outside_tests(UNTIMED, "attach", ARGV.first, %w[layout/dwarf])
native_tests(UNTIMED, ARGV.first, %w[unwinder])
variants(ARGV) if ENV["VARIANTS"]

suites = Suites.new(limit: 900)
only = Regexp.new(ENV.fetch("ONLY", ""))
[UNTIMED, TIMED].each do |queue|
  Suites.share_out(queue, 2) do |title, command, env|
    suites.try(title, command, env || {}) if [title, *command.grep(/\Atest/)].any?(only)
  end
end
suites.run_doubts
abort "No suite matches ONLY=#{only.source}. Give part of a title or of a file's name." if suites.total.to_a.sum.zero?
suites.finish
