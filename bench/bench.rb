# frozen_string_literal: true

require "json"
require "tmpdir"
require_relative "estimate"

build = File.expand_path(ENV.fetch("BUILD", "build"), File.expand_path("..", __dir__))
require File.join(build, "bench/probe")
require File.join(build, "lib/rblens")

# What the benchmarks share: clocks, the profilers, and the programs that they profile.
module Bench
  BINARY = File.expand_path("../rblens", RbLens::Extension::LIB)

  # Each profiles the block, and returns its own kind of result.
  PROFILERS = {
    "none" => ->(_interval, &work) { work.call },
    "bare signal" => lambda do |interval, &work|
      Probe.start_bare_timer(interval)
      work.call
      Probe.stop_bare_timer
    end,
    "bare GVL hook" => ->(_interval, &work) { Probe.with_bare_gvl_hook(&work) },
    "rblens" => ->(interval, &work) { RbLens.profile(interval: interval, &work) },
    "rblens, signal" => ->(interval, &work) { RbLens.profile(interval: interval, scheduler: :signal, &work) },
    "rblens native" => ->(interval, &work) { RbLens.profile(interval: interval, native: true, &work) },
    "pf2" => lambda do |interval, &work|
      Pf2.start(interval_ms: (interval * 1e3).round, time_mode: :wall)
      work.call
      Pf2.stop
    end,
    "stackprof" => lambda { |interval, &work|
      StackProf.run(mode: :wall, raw: true, interval: (interval * 1e6).round, &work)
    },
    "vernier" => ->(interval, &work) { Vernier.profile(interval: (interval * 1e6).round, &work) }
  }.freeze

  class << self
    def wall
      Process.clock_gettime(Process::CLOCK_MONOTONIC)
    end

    # Of the whole process, so it counts every thread's work.
    def cpu
      Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID)
    end

    def timed(clock = :wall)
      started = Array(clock).map { |name| send(name) }
      yield
      times = Array(clock).zip(started).map { |name, before| send(name) - before }
      clock.is_a?(Array) ? times : times.first
    end

    # The peers that can be loaded. They are gems, so GEM_PATH says where they are.
    def peers
      @peers ||= %w[stackprof vernier].select do |name|
        require name
        true
      rescue LoadError
        warn "#{name} is missing, so it is left out. 'tools/setup bench' installs it."
      end
    end

    def peak_memory
      File.read("/proc/self/status")[/VmHWM:\s+(\d+)/, 1].to_i / 1024.0
    end

    # Runs the block in a child, so that no run sees another's heap, and returns its value.
    def isolated
      IO.popen("-") do |child|
        next JSON.parse(child.read) if child

        $stdout.write(JSON.generate(yield))
        $stdout.flush
        exit!(0)
      end
    end

    def descend(depth, &block)
      depth.zero? ? yield : descend(depth - 1, &block)
    end

    def spin(seconds)
      stop = wall + seconds
      10_000.times { |n| n * n } while wall < stop
    end

    def park_threads(count)
      queue = Queue.new
      count.times { Thread.new { queue.pop } }
      Thread.pass until queue.num_waiting == count
    end

    def ping_pong(rounds)
      there = Queue.new
      back = Queue.new
      partner = Thread.new { descend(100) { rounds.times { back << there.pop } } }
      descend(100) { rounds.times { |round| (there << round) && back.pop } }
      partner.join
    end

    def table(title, header, rows)
      puts "\n#{title}\n\n"
      [header, header.map { "---" }, *rows].each { |row| puts "| #{row.join(" | ")} |" }
    end
  end
end
