# frozen_string_literal: true

# The long matrices behind `make verify`. A step that has passed leaves a stamp, and is not run again until the code or
# the tests that it uses change. JOBS (default 1) says how many steps run at once, and ONLY is a pattern for the
# titles of the steps to run.
require "digest"
require "fileutils"
require_relative "suites"

RUBIES = ENV.fetch("RBLENS_RUBIES").split
TARGETS = ENV.fetch("RBLENS_OLD_RUBIES").split + RUBIES
ENDS = [RUBIES.fetch(1), RUBIES.last].freeze
SETTINGS = %w[wall/auto cpu/auto wall/signal cpu/signal].join(",")
NATIVE = { "HAZARD_SETTINGS" => "wall/native,cpu/native" }.freeze
ATTACH_SETTINGS = %w[wall/plain wall/nonblocking cpu/plain cpu/nonblocking].join(",")
BPF_SETTINGS = %w[wall/plain cpu/plain syscall/plain wall/native].freeze
MEMORY_SETTINGS = %w[alloc/1 retained/1 alloc/50 retained/50].join(",")
PUBLIC_MEMORY = { "RBLENS_WALKER" => "public", "HAZARD_SETTINGS" => MEMORY_SETTINGS }.freeze
DARWIN = { "BUILD" => "build/darwin-portable" }.freeze
SANITIZED = %w[BUILD=build/sanitized CC=clang SANITIZE=1 WERROR=1].freeze
MUSL = File.join(ENV.fetch("RBLENS_MUSL"), "bin")
REPEATS = 20
ARM64_STACKS = "no_stack_is_impossible|qualified_names|every_state|collections_have"

Step = Struct.new(:title, :command, :env, :stamps)

def stamps_for(files)
  digest = files.each_with_object(Digest::SHA256.new) { |file, sum| sum << File.binread("#{Suites::ROOT}/#{file}") }
  FileUtils.mkdir_p(File.join(Suites::ROOT, "build/verify", digest.hexdigest[0, 12])).first
end

SOURCES = Suites.files("{src,ext,lib}/**/*.*", "test/test_helper.rb",
                       "test/{c,darwin,engine,hazards,support,workloads}/**/*.*")
INSIDE = stamps_for(SOURCES.grep_v(%r{/remote/}))
OUTSIDE = stamps_for(SOURCES + Suites.files("test/{apps,attach,bpf,failure,findings,fleet,install,native}/**/*.*",
                                            "{test,tools}/emulator/*"))

def make(*arguments)
  system({ "MAKEFLAGS" => nil }, "make", "-s", "-j2", *arguments, chdir: Suites::ROOT, exception: true)
end

def inside(title, ruby, test, env)
  Step.new("#{title} on #{Suites.version(ruby)}", Suites.minitest(ruby, ["test/engine/#{test}_test.rb"]),
           env.merge("TRUTH_LOG" => "#{INSIDE}/truth.log"), INSIDE)
end

def outside(title, ruby, test, env = {})
  Step.new("attach: #{title} on #{Suites.version(ruby)}", Suites.minitest("ruby", ["test/attach/#{test}_test.rb"]),
           env.merge("TARGET_RUBY" => ruby, "TRUTH_LOG" => "#{OUTSIDE}/truth.log"), OUTSIDE)
end

def bpf(title, ruby, test, env = {})
  Step.new("bpf: #{title} on #{Suites.version(ruby)}", Suites.minitest("ruby", ["test/#{test}_test.rb"]),
           env.merge("ENGINE" => "bpf", "TARGET_RUBY" => ruby, "TRUTH_LOG" => "#{OUTSIDE}/bpf.log"), OUTSIDE)
end

# What stresses eBPF runs only in an emulated system, since a fault there can take the kernel down.
def emulated(title, ruby, test, env = {})
  title = "bpf: emulated #{title} on #{Suites.version(ruby)}"
  variables = env.merge("ENGINE" => "bpf", "TARGET_RUBY" => ruby).map { |pair| pair.join("=") }
  Step.new(title, ["tools/emulator/run", "--console", "#{OUTSIDE}/#{file_name(title)}.console", *variables,
                   *Suites.minitest("ruby", ["test/#{test}_test.rb"])], {}, OUTSIDE)
end

def emulated_hazards(ruby)
  return [emulated("hazards", ruby, "attach/hazards")] unless ENDS.include?(ruby)

  BPF_SETTINGS.map { |setting| emulated("hazards, #{setting},", ruby, "attach/hazards", "HAZARD_SETTINGS" => setting) }
end

def arm64(title, tests, options = [], env = {})
  command, own = Suites.arm64("build", tests.map { |test| "test/#{test}_test.rb" }, *options)
  Step.new("arm64: #{title}", command, own.merge(env), INSIDE)
end

def emulated_arm64(title, tests, pattern, env = {})
  title = "arm64: emulated #{title}"
  variables = env.merge("BUILD" => "build/debian-arm64").map { |pair| pair.join("=") }
  Step.new(title, ["tools/emulator/run", "--arm64", "--console", "#{OUTSIDE}/#{file_name(title)}.console", *variables,
                   *Suites.minitest("ruby", tests.map { |test| "test/#{test}_test.rb" }), "--name", pattern],
           {}, OUTSIDE)
end

# qemu-user gives a sleeping thread's registers as this machine's, so sleepers are unwound in the emulated system.
def arm64_steps
  [arm64("hazards", %w[engine/hazards]),
   arm64("truth", %w[engine/truth]),
   arm64("memory", %w[engine/memory]),
   arm64("native", %w[native/order native/stacks], %w[--name /inproc|in_process/ --exclude /sleep|librarys|throwing/],
         "QEMU_CPU" => "max,pauth-impdef=on"),
   emulated_arm64("attach", %w[attach/harm attach/stacks], "/would_interrupt|writes_block|#{ARM64_STACKS}/"),
   emulated_arm64("bpf", %w[attach/stacks bpf/stacks], "/slept_before|#{ARM64_STACKS}/", "ENGINE" => "bpf"),
   emulated_arm64("native", %w[native/order native/stacks], "/alternate|signal_frames|a_sleeper/")]
end

# The tests run on the Ruby for musl, with its `cc` and an rblens that is built for musl.
def on_musl(title, tests, options = [], env = {})
  command = [*Suites.minitest("#{MUSL}/ruby", tests.map { |test| "test/#{test}_test.rb" }), *options]
  Step.new("musl: #{title}", command,
           env.merge("BUILD" => "build/musl-ruby", "PATH" => "#{MUSL}:#{ENV.fetch("PATH")}"), OUTSIDE)
end

def musl_steps
  [on_musl("truth", %w[engine/truth]),
   on_musl("stacks and threads", %w[engine/stacks engine/threads]),
   on_musl("hazards", %w[engine/hazards]),
   on_musl("memory", %w[engine/memory engine/memory_events engine/holders]),
   on_musl("native", %w[native/order native/stacks native/names native/use], %w[--exclude /_bpf$/]),
   on_musl("attach", %w[attach/truth attach/hazards]),
   whole("musl: attach from glibc", "attach/stacks", "TARGET_RUBY" => "#{MUSL}/ruby"),
   whole("musl: bpf", "attach/stacks", "TARGET_RUBY" => "#{MUSL}/ruby", "ENGINE" => "bpf")]
end

def native(title, ruby, test, env = {})
  Step.new("native: #{title} on #{Suites.version(ruby)}", Suites.minitest(ruby, ["test/#{test}_test.rb"]),
           env.merge("TARGET_RUBY" => ruby, "TRUTH_LOG" => "#{OUTSIDE}/perf.log"), OUTSIDE)
end

def whole(title, test, env = {})
  Step.new(title, Suites.minitest("ruby", ["test/#{test}_test.rb"]),
           env.merge("TRUTH_LOG" => "#{OUTSIDE}/#{File.basename(test)}.log"), OUTSIDE)
end

def findings(engine, ruby)
  Step.new("findings: #{engine} on #{Suites.version(ruby)}",
           Suites.minitest("ruby", ["test/findings/workloads_test.rb"]),
           { "ENGINE" => engine, "TARGET_RUBY" => ruby, "TRUTH_LOG" => "#{OUTSIDE}/blame.log" }, OUTSIDE)
end

def engine(ruby)
  Step.new("engine on #{Suites.version(ruby)}", Suites.minitest(ruby, Suites::ENGINE), {}, INSIDE)
end

def hazards(title, ruby, env = {})
  inside(title, ruby, "hazards", env.merge("HAZARD_SETTINGS" => SETTINGS))
end

def sanitized_hazards(ruby)
  settings = [SETTINGS, *NATIVE.values, MEMORY_SETTINGS].join(",")
  inside("sanitized hazards", ruby, "hazards", "BUILD" => "build/sanitized", "HAZARD_SETTINGS" => settings)
end

# On the other Rubies each hazard has one.
def every_setting(ruby, settings)
  ENDS.include?(ruby) ? { "HAZARD_SETTINGS" => settings } : {}
end

def fuzzing(title, test, runs, stamps)
  Step.new(title, ["build/sanitized/test/#{test}"], { "FUZZ_RUNS" => runs.to_s }, stamps)
end

def file_name(title)
  title.gsub(/[^\w.]+/, "-")
end

def stamp_of(step)
  File.join(step.stamps, file_name(step.title))
end

def run_step(suites, step)
  stamp = stamp_of(step)
  return suites.add(Suites::Counts.new(*File.read(stamp).split.map(&:to_i)), "") if File.exist?(stamp)

  suites.try(*step.to_a.first(3)) { |counts| File.write(stamp, counts.to_a.join(" ")) if counts.failed.zero? }
end

def run_steps(suites, steps)
  chosen = steps.select { |step| step.title.match?(ENV.fetch("ONLY", "")) }
  queue = chosen.each_with_object(Queue.new) { |step, waiting| waiting << step }
  Suites.share_out(queue, Integer(ENV.fetch("JOBS", "1"))) { |step| run_step(suites, step) }
  suites.run_doubts
end

system("tools/emulator/setup", chdir: Suites::ROOT, exception: true)
system("tools/emulator/setup", "arm64", chdir: Suites::ROOT, exception: true)
make("binary", "arm64-ruby")
make("BUILD=build/musl-ruby", "CC=#{MUSL}/cc", "RUBY=#{MUSL}/ruby", "WERROR=1")
FileUtils.cp_r(Dir["#{Suites::ROOT}/build/musl-ruby/lib/rblens/*-musl"], "#{Suites::ROOT}/build/lib/rblens")
make(*SANITIZED, "binary", "c-tests")
RUBIES.product([[], SANITIZED]) { |ruby, variant| make(*variant, "ext", "RUBY=#{ruby}") }
ENDS.each do |ruby|
  make("BUILD=build/portable", "CC=clang", "PORTABLE=1", "WERROR=1", "RUBY=#{ruby}")
  make("BUILD=#{DARWIN["BUILD"]}", "PORTABLE=darwin", "WERROR=1", "RUBY=#{ruby}")
end

others = [*RUBIES.map { |ruby| hazards("hazards", ruby) },
          *RUBIES.map { |ruby| sanitized_hazards(ruby) },
          *ENDS.map { |ruby| hazards("portable hazards", ruby, "BUILD" => "build/portable") },
          *ENDS.map { |ruby| hazards("macOS stand-in: hazards", ruby, DARWIN) },
          *ENDS.map { |ruby| inside("macOS stand-in: holders", ruby, "holders", DARWIN) },
          inside("macOS stand-in: record", ENDS.last, "../cli/record", DARWIN),
          *ENDS.map { |ruby| inside("public API: hazards", ruby, "hazards", PUBLIC_MEMORY) },
          *(2..REPEATS).to_a.product(ENDS).map { |round, ruby| hazards("hazards, round #{round},", ruby) },
          fuzzing("fuzzing", "format/fuzz_test", 10_000, INSIDE),
          fuzzing("fuzzing imports", "import/fuzz_test", 30_000, INSIDE),
          *RUBIES.map { |ruby| outside("hazards", ruby, "hazards", every_setting(ruby, ATTACH_SETTINGS)) },
          *ENDS.map { |ruby| outside("harm", ruby, "harm", "KILLS" => "1000") },
          *TARGETS.map { |ruby| outside("fuzzing", ruby, "fuzz", "FUZZ_RUNS" => "2000", "BUILD" => "build/sanitized") },
          *RUBIES.map { |ruby| inside("memory: hazards", ruby, "hazards", "HAZARD_SETTINGS" => MEMORY_SETTINGS) },
          *RUBIES.map { |ruby| native("hazards", ruby, "engine/hazards", NATIVE) },
          *ENDS.map { |ruby| outside("native hazards", ruby, "hazards", NATIVE) },
          whole("the emulated system", "emulator/run"),
          *RUBIES.flat_map { |ruby| emulated_hazards(ruby) },
          *ENDS.map { |ruby| emulated("bounds", ruby, "bpf/bounds") },
          whole("packages and arm64", "install/packages"),
          whole("failures at every site", "failure/engines", "STARVE_SITES" => "999"),
          *%w[rails7 falcon sinatra devise].map { |name| whole("servers: #{name}", "apps/matrix/#{name}") },
          whole("a real collector", "fleet/collector"),
          whole("the files of four profilers", "import/truth", "ALL_PEERS" => "1"),
          whole("boot and tests: 50 gems, and real suites", "apps/matrix/blog"),
          whole("soak", "fleet/soak", "MT_CPU" => "3"),
          native("fuzzing", "ruby", "native/unwinder", "FUZZ_RUNS" => "20000", "BUILD" => "build/sanitized")]
truths = [*RUBIES.map { |ruby| inside("truth", ruby, "truth", "TRUTH_SCHEDULER" => "auto") },
          *ENDS.map { |ruby| inside("truth with signal", ruby, "truth", "TRUTH_SCHEDULER" => "signal") },
          *(RUBIES.drop(1) - ENDS).map { |ruby| engine(ruby) },
          *TARGETS.map { |ruby| outside("truth", ruby, "truth") },
          *RUBIES.last(3).map { |ruby| outside("truth, stripped,", ruby, "truth", "STRIPPED" => "1") },
          bpf("ZJIT", RUBIES.last, "attach/zjit"),
          *RUBIES.map { |ruby| bpf("truth", ruby, "attach/truth") },
          *RUBIES.product(%w[attach/stacks bpf/losses bpf/syscalls]).map { |ruby, test| bpf(test, ruby, test) },
          *RUBIES.product(%w[order stacks names use]).map { |ruby, test| native(test, ruby, "native/#{test}") },
          *[RUBIES.first, RUBIES.last].map { |ruby| native("real programs", ruby, "native/real") },
          *[*%w[inproc].product(RUBIES), *%w[attach bpf].product(ENDS)].map { |pair| findings(*pair) },
          Step.new("findings: diff on RDoc", Suites.minitest(RUBIES[-2], ["test/findings/rdoc_diff_test.rb"]),
                   { "TRUTH_LOG" => "#{OUTSIDE}/diff.log" }, OUTSIDE)]

suites = Suites.new
run_steps(suites, others)
run_steps(suites, truths + musl_steps + arm64_steps)
run_steps(suites, [whole("a fresh machine", "install/fresh")])
{ "in-process" => "#{INSIDE}/truth.log", "attached" => "#{OUTSIDE}/truth.log",
  "from the kernel" => "#{OUTSIDE}/bpf.log", "against perf" => "#{OUTSIDE}/perf.log" }.each do |engine, log|
  next unless File.exist?(log)

  latest = File.readlines(log).to_h { |line| line.chomp.rpartition(" ").values_at(0, 2) }
  puts "The worst error #{engine}, in points of share: #{latest.max_by { |_, error| error.to_f }.join(" ")}"
end
suites.finish
