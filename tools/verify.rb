# frozen_string_literal: true

# The long matrices behind `make verify`. A step that has passed leaves a stamp, and is not run again until the
# product or its tests change. JOBS (default 1) says how many of the hazards' steps run at once.
require "digest"
require "fileutils"
require_relative "suites"

RUBIES = ENV.fetch("RBLENS_RUBIES").split
OLDEST = RUBIES.fetch(1)
NEWEST = RUBIES.last
SETTINGS = %w[wall/signal wall/thread cpu/signal cpu/thread].join(",")
REPEATS = 20

Step = Struct.new(:title, :command, :env)

def version(ruby)
  IO.popen([ruby, "-e", "print RUBY_VERSION"], &:read)
end

def make(*arguments)
  system({ "MAKEFLAGS" => nil }, "make", "-s", "-j2", *arguments, chdir: Suites::ROOT, exception: true)
end

def hazards(title, ruby, env = {})
  command = Suites.minitest(ruby, ["test/engine/hazards_test.rb"])
  Step.new("#{title} on #{version(ruby)}", command, env.merge("HAZARD_SETTINGS" => SETTINGS))
end

def truth(ruby, scheduler, log)
  Step.new("truth with #{scheduler} on #{version(ruby)}", Suites.minitest(ruby, ["test/engine/truth_test.rb"]),
           { "TRUTH_SCHEDULER" => scheduler, "TRUTH_LOG" => log })
end

def run_step(suites, step, stamps)
  stamp = File.join(stamps, step.title.gsub(/[^\w.]+/, "-"))
  return suites.add(Suites::Counts.new(*File.read(stamp).split.map(&:to_i)), "") if File.exist?(stamp)

  counts = suites.run(step.title, step.command, step.env)
  File.write(stamp, counts.to_a.join(" ")) if counts.failed.zero?
end

def run_steps(suites, steps, jobs, stamps)
  queue = steps.each_with_object(Queue.new) { |step, waiting| waiting << step }.close
  workers = Array.new(jobs) do
    Thread.new do
      while (step = queue.pop)
        run_step(suites, step, stamps)
      end
    end
  end
  workers.each(&:join)
end

sources = Suites.files("{src,ext,lib,test}/**/*.*").map { |file| File.join(Suites::ROOT, file) }
digest = sources.each_with_object(Digest::SHA256.new) { |file, sum| sum << File.binread(file) }
stamps = File.join(Suites::ROOT, "build/verify", digest.hexdigest[0, 12])
FileUtils.mkdir_p(stamps)

make("binary")
make("BUILD=build/sanitized", "CC=clang", "SANITIZE=1", "WERROR=1", "c-tests")
RUBIES.each { |ruby| make("ext", "RUBY=#{ruby}") }
[OLDEST, NEWEST].each { |ruby| make("BUILD=build/portable", "CC=clang", "PORTABLE=1", "WERROR=1", "RUBY=#{ruby}") }

log = File.join(stamps, "truth.log")
ends = [OLDEST, NEWEST]
truths = RUBIES.map { |ruby| truth(ruby, "signal", log) } + ends.map { |ruby| truth(ruby, "thread", log) }
others = [*RUBIES.map { |ruby| hazards("hazards", ruby) },
          *ends.map { |ruby| hazards("portable hazards", ruby, "BUILD" => "build/portable") },
          *(2..REPEATS).to_a.product(ends).map { |round, ruby| hazards("hazards, round #{round},", ruby) },
          Step.new("fuzzing", ["build/sanitized/test/profile/fuzz_test"], { "FUZZ_RUNS" => "10000" })]

suites = Suites.new
run_steps(suites, others, Integer(ENV.fetch("JOBS", "1")), stamps)
# Without a free core our thread ticks late, so these run alone.
run_steps(suites, truths, 1, stamps)
latest = File.readlines(log).to_h { |line| line.chomp.rpartition(" ").values_at(0, 2) }
puts "The worst error, in points of share: #{latest.max_by { |_, error| error.to_f }.join(" ")}"
suites.finish
