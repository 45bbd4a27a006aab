# frozen_string_literal: true

require_relative "../rblens"
require_relative "stand_in"
require_relative "vernier/collector"

# The calls that other gems make to Vernier, served by rblens. docs/migrating.md lists the differences. Each module of
# calls is prepended, so that its methods win if the real gem is loaded already.
module Vernier
  VERSION = "1.12.0" unless const_defined?(:VERSION, false)

  # Vernier's own methods.
  module RbLensCalls
    def profile(**options, &block)
      RbLens::VernierCollector.new(**options).around(&block)
    end
    alias trace profile
    alias run profile

    def trace_retained(**options, &block)
      profile(**options, mode: :retained, &block)
    end

    # Of threads that start at once only one may succeed, or a profile would be left with no one to stop it. A parent's
    # profile does not count in its child.
    def start_profile(**options)
      collector = RbLens::VernierCollector.new(**options)
      pid = Process.pid
      raise "profile already started" unless (@rblens_collectors[pid] ||= collector).equal?(collector)

      started = collector.start
    ensure
      @rblens_collectors.delete(pid) if !started && @rblens_collectors[pid].equal?(collector)
    end

    def stop_profile
      collector = @rblens_collectors.delete(Process.pid) || @rblens_collectors.shift&.last
      collector ? collector.stop : raise("profile not started")
    end
  end

  @rblens_collectors = {}
  singleton_class.prepend(RbLensCalls)

  # Makes rblens's collectors.
  class Collector
    # Custom mode is left to the real gem, if it is loaded.
    module RbLensCalls
      def new(mode, options = {})
        mode == :custom && method_defined?(:stop) ? super : RbLens::VernierCollector.new(**options, mode: mode)
      end
    end

    singleton_class.prepend(RbLensCalls)
  end

  module Output
    # Makes writers for rblens's results.
    class Firefox
      # Other results are the real gem's.
      module RbLensCalls
        def new(result)
          result.is_a?(RbLens::VernierResult) ? RbLens::VernierFirefox.new(result) : super
        end
      end

      singleton_class.prepend(RbLensCalls)
    end
  end
end

RbLens::StandIn.provide("vernier", Vernier::VERSION, %w[vernier])
