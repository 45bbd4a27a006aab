# frozen_string_literal: true

# `rblens record` may have loaded another copy already, and a process has room for one sampler.
return if defined?(RbLens::Session)

require_relative "rblens/errors"
require_relative "rblens/extension"

unless defined?(RbLens::Native)
  directory = RbLens::Extension.directory
  raise LoadError, RbLens::Extension.missing unless directory

  require File.expand_path("rblens", directory)
end

require_relative "rblens/options"
require_relative "rblens/profile"
require_relative "rblens/session"

# A sampling profiler. docs/ruby-api.md has the options.
module RbLens
  @started = nil

  class << self
    # Profiles the block. If it raises, the profile is still saved to `out:`, and the exception goes on.
    def profile(**options, &block)
      raise UsageError, "RbLens.profile needs a block. Without one, use RbLens.start and RbLens.stop." unless block

      Session.new(Options.new(**options)).around(&block)
    end

    # Profiles until RbLens.stop.
    def start(**options)
      session = Session.new(Options.new(**options))
      raise UsageError, "a profile has been started already. Call RbLens.stop first, or nest RbLens.profile." if running?

      @started = session
      session.start
      true
    end

    def stop
      session = @started
      raise UsageError, "no profile has been started. Call RbLens.start first." unless session

      @started = nil
      session.stop
    end

    # Whether RbLens.start is waiting for its RbLens.stop.
    def running?
      @started&.open? || false
    end

    # Labels the block's samples, and those of the threads and fibers that it makes. A nil value removes a label.
    def label(labels, &block)
      raise UsageError, "RbLens.label needs labels and a block: RbLens.label(job: name) { work }" unless block

      Native.label(labels.flat_map { |key, value| [key.to_s, value&.to_s] }, &block)
    end

    # Marks the block on its thread's timeline.
    def span(name, &block)
      raise UsageError, "RbLens.span needs a block: RbLens.span(name) { work }" unless block

      Native.span(name.to_s, &block)
    end
  end
end
