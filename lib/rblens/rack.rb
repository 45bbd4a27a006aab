# frozen_string_literal: true

require_relative "core" unless defined?(RbLens::Session)
require_relative "web_profiler"
require_relative "web_request"

module RbLens
  # Rack middleware that profiles a request on demand, one in N, or the slow ones. See docs/production.md.
  class Rack
    PARAMETER = /(?:\A|&)rblens=(1|true|wall|cpu|alloc|retained|(?:wall|cpu)(?:,|%2[Cc])alloc)(?:&|\z)/.freeze
    HEADER = WebRequest::HEADER

    # Keys in the env: the settings, for a Page further in; and a better name than the path, which the app may give.
    SETTINGS = "rblens.settings"
    ROUTE = Routes::GIVEN

    class << self
      # Begins a profile as the request arrives, so that it covers the middleware before ours. The user is not known
      # yet, so `admit` must confirm it.
      def anticipate(request, env, settings)
        profiler = WebProfiler.new(settings, request.name)
        requested = settings.authorizes? && requested_mode(env)
        profiler.ask_unconfirmed(requested) if requested
        request.profiler = profiler
        profiler.start(request.token)
      end

      # rubocop:disable Style/ExplicitBlockArgument -- a block that another block passes on is copied to the heap

      # Decides on the request's profile, and runs the rest of the app.
      def admit(env, settings, routed)
        request = WebRequest.current
        return run(request, env, settings, routed) { yield } if request

        request = WebRequest.new(env)
        request.serve(early: false) { run(request, env, settings, routed) { yield } }
      end

      private

      def run(request, env, settings, routed)
        env[SETTINGS] = settings
        request.routed = routed
        decide(request, env, settings) unless request.profiler&.decided_by?(settings)
        Notifications.showing_values(settings.sql_values?) { request.watching { yield } }
      end
      # rubocop:enable Style/ExplicitBlockArgument

      # `authorize` is called only for a request that has the parameter.
      def decide(request, env, settings)
        requested = requested_mode(env)
        requested = nil if requested && !settings.authorized?(env)
        earlier = request.profiler
        return earlier.confirm if earlier&.serves?(settings, requested)

        earlier&.discard
        profiler = request.profiler = WebProfiler.new(settings, request.name).confirm
        profiler.ask(requested) if requested
        profiler.start(request.token)
      end

      def requested_mode(env)
        query = env["QUERY_STRING"]
        query&.include?("rblens=") && query.b[PARAMETER, 1]&.sub(/%2c/i, ",")
      end
    end

    # What is not given here comes from RbLens.configure. Before Ruby 3 the settings may arrive as a Hash.
    def initialize(app, settings = {})
      @app = app
      WebRequest.middleware = @settings = Settings::Overlay.new(settings)
      @routed = Routes.router?(app)
      Integrations.install
    end

    def call(env)
      Rack.admit(env, @settings.current, @routed) { @app.call(env) }
    end
  end
end
