# frozen_string_literal: true

require_relative "../rblens"
require_relative "stackprof/profiler"
require_relative "stand_in"

# stackprof's API, served by rblens. docs/migrating.md lists the differences.
module StackProf
  VERSION = "0.2.28" unless const_defined?(:VERSION, false)

  # Prepended, so that these methods win if the real gem is loaded already.
  module RbLensCalls
    PROFILER = RbLens::StackProfProfiler.new

    def run(options = {}, &block)
      raise LocalJumpError, "StackProf.run needs a block" unless block

      PROFILER.run(options, &block)
    end

    def start(options = {})
      PROFILER.start(options)
    end

    def stop
      PROFILER.stop
    end

    def running?
      PROFILER.running?
    end

    def results(out = nil)
      PROFILER.results(out)
    end

    def sample
      PROFILER.sample
    end

    def use_postponed_job!; end
  end

  singleton_class.prepend(RbLensCalls)

  # Reports are the real gem's, if it is installed.
  installed = $LOAD_PATH.any? { |directory| File.file?("#{directory}/stackprof/report.rb") } ||
              (defined?(Gem::Specification) && Gem::Specification.find_all_by_name("stackprof").any?)
  report = installed ? "stackprof/report.rb" : File.join(RbLens::Extension::LIB, "rblens/stackprof/report.rb")
  autoload :Report, report unless const_defined?(:Report, false)
end

require_relative "stackprof/middleware" unless StackProf.const_defined?(:Middleware, false)

RbLens::StandIn.provide("stackprof", StackProf::VERSION, %w[stackprof stackprof/middleware])
