# frozen_string_literal: true

# A profiled program loads this through RUBYOPT, after rblens. Its last exit handler does some work, which a profiler
# that still works must sample, and then writes the program's own clock readings to the file CLOCKS_FILE.
module Clocks
  WORK = 0.03 # seconds on a CPU
  OBJECTS = 5000

  def self.read
    [Process::CLOCK_MONOTONIC, Process::CLOCK_THREAD_CPUTIME_ID].map { |clock| Process.clock_gettime(clock) }
  end

  def self.last_work
    @kept = Array.new(OBJECTS) { Object.new }
    stop = read.last + WORK
    20_000.times { |n| n * n } while read.last < stop
  end

  # Only the first process reports, from the last program that it has exec'd.
  def self.start(path)
    owner = Integer(ENV["CLOCKS_OWNER"] ||= Process.pid.to_s)
    began = read
    at_exit do
      next unless Process.pid == owner

      last_work
      File.write(path, read.zip(began).map { |now, before| now - before }.join(" "))
    end
  end
end

Clocks.start(ENV.fetch("CLOCKS_FILE"))
