# frozen_string_literal: true

require_relative "request_profiler"

module RbLens
  # The profile of an HTTP request. It may start before the middleware has confirmed it, and ends with the body.
  class WebProfiler < RequestProfiler
    MAX_SECONDS = 600 # of sampling, since a body may stream for ever
    MAX_UNCONFIRMED = 2 # profiles at once, of visitors who asked and may not be authorized

    UNCONFIRMED = [] # rubocop:disable Style/MutableConstant

    def initialize(settings, name)
      super(settings, :request, name)
      @first_name = name
      @session = @token = @caught = nil
      @confirmed = false
    end

    # The memory modes slow the whole process, so they wait for `authorize`.
    def ask_unconfirmed(requested)
      options = @settings.options(mode: Options.mode_named(requested))
      return if UNCONFIRMED.size >= MAX_UNCONFIRMED || options.memory? || options.with_alloc?

      UNCONFIRMED << ask(requested)
    end

    def start(token)
      return unless (@reason = choose_reason)

      @started = now
      return @token = token if catch_slow(token, MAX_SECONDS)

      uninterrupted { @session = new_session(token).tap(&:start) }
    end

    def confirm
      UNCONFIRMED.delete(self) if @asked
      @confirmed = true
      self
    end

    def decided_by?(settings)
      @confirmed && @settings.equal?(settings)
    end

    # Whether a middleware with these settings needs no other profile. `requested` has been authorized.
    def serves?(settings, requested)
      return @reason == :asked || (!@reason.nil? && !requested) if @confirmed

      @settings.equal?(settings) && (@reason == :asked) == (requested ? true : false)
    end

    def discard
      UNCONFIRMED.delete(self)
      Native.take_caught(@token) if @token
      @token = nil
      uninterrupted { take_session&.stop(keep: false) } if @session
    end

    # Once the request has ended: false if it had no profile, or was too quick.
    def may_keep?
      @caught = Native.take_caught(@token) if @token
      @caught || @session || @asked ? true : false
    end

    # A profile that nobody asked for needs no confirmation if its settings are `general`, the app-wide ones.
    def finish(name, status, error, general)
      return discard unless (@caught || @session) && (@confirmed || (@reason != :asked && @settings.equal?(general)))

      @name = name
      @status = status
      @error = error
      @duration = now - @started
      @caught ? keep_caught(@caught) : conclude(take_session)
    end

    # The file of a profile that was asked for. While the body is still to come, this chooses its name.
    def asked_file(name)
      return unless @confirmed && @reason == :asked
      return @file unless @session

      @name = name
      @duration = now - @started
      @file = @settings.store&.name_for(describe)
    end

    private

    def take_session
      @session.tap { @session = nil }
    end

    def options
      super.then { |given| given.lasting(MAX_SECONDS + (given.keep_if_slower_than || 0)) }
    end

    # Other requests in the profile may have the same first name. If that is a masked path and the route is a pattern,
    # they are taken to have the same route.
    def keep(profile)
      return super if @name == @first_name

      same = @name.to_s.include?("/") && !@first_name.to_s.end_with?(PathMask::REST)
      super(Profile.new(Native.rename(profile.export(:rbl), @first_name.to_s, @name.to_s, same), nil))
    end
  end
end
