# frozen_string_literal: true

require_relative "../rblens"
require_relative "vernier/collector"

# The calls that other gems make to Vernier, served by rblens. docs/migrating.md lists the differences.
module Vernier
  # Prepended, so that these methods win if the real gem is loaded already.
  module RbLensCalls
    def profile(**options, &block)
      RbLens::VernierCollector.new(**options).around(&block)
    end
    alias trace profile
    alias run profile

    def trace_retained(**options, &block)
      profile(**options, mode: :retained, &block)
    end

    def start_profile(**options)
      raise "profile already started" if @rblens_collector

      @rblens_collector = RbLens::VernierCollector.new(**options).tap(&:start)
      true
    end

    def stop_profile
      collector = @rblens_collector or raise "profile not started"
      @rblens_collector = nil
      collector.stop
    end
  end

  @rblens_collector = nil
  singleton_class.prepend(RbLensCalls)
end

# A gem that requires Vernier now gets this.
$LOADED_FEATURES << "vernier.rb"
