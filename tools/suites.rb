# frozen_string_literal: true

require "open3"

# Runs test programs, and adds up their counts.
class Suites
  ROOT = File.expand_path("..", __dir__)
  MINITEST = /^(\d+) runs, \d+ assertions, (\d+) failures, (\d+) errors, (\d+) skips$/.freeze
  PLAIN = /^(\d+) passed, (\d+) failed(?:, (\d+) skipped)?$/.freeze

  # A test in which nothing failed but a comparison of times. See test/support/timing.rb.
  MISTIMED = /^ +\d+\) Failure:\n(\w+#\w+) \[.*\]:\nOnly a comparison of times failed\.$/.freeze

  ENGINE = Dir.glob("test/engine/*_test.rb", base: ROOT).sort.grep_v(%r{/(truth|hazards)_test}).freeze

  EXCERPT = 700 # characters

  Counts = Struct.new(:passed, :failed, :skipped) do
    def +(other)
      Counts.new(*to_a.zip(other.to_a).map(&:sum))
    end

    def to_s
      "#{passed} passed, #{failed} failed, #{skipped} skipped"
    end
  end

  # The command that runs minitest files under a Ruby.
  def self.minitest(ruby, files)
    [ruby, "-e", "ARGV.shift(#{files.size}).each { |file| require File.expand_path(file) }", *files, "--verbose"]
  end

  # The command and the variables that run minitest files on the arm64 Ruby, under qemu-user. `make arm64-ruby` has
  # built for it under `build`.
  def self.arm64(build, files, *options)
    bin = File.join(ENV.fetch("RBLENS_ARM64"), "bin")
    [[*minitest("#{bin}/ruby", files), *options],
     { "BUILD" => "#{build}/debian-arm64/host", "PATH" => "#{bin}:#{ENV.fetch("PATH")}" }]
  end

  def self.version(ruby)
    IO.popen([ruby, "-e", "print RUBY_VERSION"], &:read)
  end

  def self.files(*patterns)
    Dir.glob(patterns, base: ROOT).sort
  end

  # Yields each item of a queue, on `jobs` threads.
  def self.share_out(queue, jobs)
    queue.close
    workers = Array.new(jobs) do
      Thread.new do
        while (item = queue.pop)
          yield item
        end
      end
    end
    workers.each(&:join)
  end

  attr_reader :total

  # A suite that takes more than `limit` seconds has hung.
  def initialize(limit: nil)
    @limit = limit
    @total = Counts.new(0, 0, 0)
    @failures = []
    @doubts = []
    @repeated = []
    @lock = Mutex.new
  end

  # Prints one line, with the reason for each skip, and all of the output if something failed. Returns the counts.
  def run(title, command, env = {})
    conclude(*execute(title, command, env).first(3))
  end

  # Like `run`. But if only comparisons of times failed, which a busy machine can cause, their tests are left for
  # `run_doubts`. Yields the final counts.
  def try(title, command, env = {}, &done)
    heading, output, counts, status = execute(title, command, env)
    names = mistimed(output, counts, status)
    done ||= proc {}
    return done.call(conclude(heading, output, counts)) if names.empty?

    counts.failed = 0
    @lock.synchronize do
      @repeated.concat(names.map { |name| "#{title}: #{name}" })
      @doubts << ["#{title}, again", only(command, names), env, ->(more) { done[counts + more] }]
    end
    add(counts, "#{heading} - #{counts}, #{names.size} to be run again alone\n#{excerpt(output).chomp}\n")
  end

  # Runs those tests once more, with nothing beside them. That run counts.
  def run_doubts
    @doubts.shift(@doubts.size).each { |*suite, done| done.call(run(*suite)) }
  end

  def add(counts, text)
    @lock.synchronize do
      @total += counts
      $stdout.write(text)
      $stdout.flush
    end
    counts
  end

  # Prints the repeated tests and the failures, where a long log shows them, and then the closing line; and exits.
  def finish
    @repeated.each { |test| puts "REPEATED #{test}" }
    puts "REPEATED in all: #{@repeated.size}, for a comparison of times"
    @failures.each { |failure| puts "FAILED #{failure}" }
    puts total
    exit(total.failed.zero?)
  end

  private

  # The tests to repeat: none if anything else failed, or if the suite did not exit as minitest does.
  def mistimed(output, counts, status)
    # A failure may quote those of another suite, which it ran.
    listing = output.partition(/^Finished in /).first
    names = output.scan(MISTIMED).flatten.uniq.select { |name| listing.match?(/^#{name} = /) }
    status&.exitstatus == 1 && output.match?(MINITEST) && names.size == counts.failed ? names : []
  end

  def only(command, names)
    [*command, "--name", "/\\A(#{names.map { |name| Regexp.escape(name) }.join("|")})\\z/"]
  end

  def execute(title, command, env)
    started = Time.now
    output, status = capture(command, env)
    ["#{title} (#{(Time.now - started).round} s)", output.scrub, count(output.scrub, status&.success?), status]
  end

  def capture(command, env)
    Open3.popen2e(env, *command, chdir: ROOT) do |input, output, waiter|
      input.close
      text = +""
      reader = Thread.new { output.each_char { |char| text << char } && waiter.value }
      next [text, waiter.value] if reader.join(@limit)

      reader.kill.join
      Process.kill(:KILL, waiter.pid) if waiter.alive?
      ["#{text}\nIt had not ended after #{@limit} s.\n", nil]
    end
  end

  def conclude(heading, output, counts)
    skips = output.scan(/Skipped:\n(\S+).*\n(.*)/).map { |test, reason| "    skipped #{test}: #{reason}\n" }
    @lock.synchronize { @failures << "#{heading}: #{excerpt(output)}" } unless counts.failed.zero?
    add(counts, "#{heading} - #{counts}\n#{counts.failed.zero? ? skips.join : "#{output.chomp}\n"}")
  end

  def excerpt(output)
    faults = output.gsub(/^ +\d+\) Skipped:.*?\n\n/m, "")[/^ +\d+\) (?:Failure|Error):.*/m]
    (faults || output.lines.last(8).join)[0, EXCERPT]
  end

  # A suite that crashes, or runs nothing, has failed.
  def count(output, succeeded)
    runs, failures, errors, skips = output.scan(MINITEST).last&.map(&:to_i)
    counts = Counts.new(runs - failures - errors - skips, failures + errors, skips) if runs
    counts ||= Counts.new(*(output.scan(PLAIN).last || [0, 0, 0]).map(&:to_i))
    counts.failed = [counts.failed, 1].max unless succeeded && counts.to_a.sum.positive?
    counts
  end
end
