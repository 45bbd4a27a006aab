# frozen_string_literal: true

require_relative "core" unless defined?(RbLens::Session)
require_relative "route_names"

module RbLens
  # Rack middleware that profiles a request on demand, one in so many, or the slow ones. See docs/production.md.
  class Rack
    PARAMETER = /(?:\A|&)rblens=(1|true|wall|cpu|alloc|retained)(?:&|\z)/.freeze
    HEADER = "x-rblens-profile"

    # Keys in the env: the settings, for a Page further in; and a better name than the path, which the app may give.
    SETTINGS = Routes::SETTINGS
    ROUTE = Routes::GIVEN

    # What is not given here comes from RbLens.configure. Before Ruby 3 the settings may arrive as a Hash.
    def initialize(app, settings = {})
      @app = app
      @settings = Settings::Overlay.new(settings)
      @routed = Routes.router?(app)
      Routes.hook_routers
      Notifications.subscribe if defined?(::ActiveSupport::Notifications)
    end

    def call(env)
      settings = env[SETTINGS] = @settings.current
      profiler = RequestProfiler.new(settings, :request, Routes.first_name(env, @routed))
      requested = requested_mode(env, settings)
      profiler.ask(requested) if requested
      response = profiler.call do
        Notifications.showing_values(settings.sql_values?) { @app.call(env) }
      ensure
        rename(profiler, Routes.found(env))
      end
      requested && profiler.file ? announce(response, profiler.file) : response
    end

    private

    # Other requests in the profile may have the same first name. If that is a masked path and the route is a pattern,
    # they are taken to have the same route.
    def rename(profiler, route)
      return if route.nil? || route == profiler.name

      same = route.to_s.include?("/") && !profiler.name.to_s.end_with?(PathMask::REST)
      Routes::PATHS.learn(profiler.name.to_s, route.to_s) if same
      profiler.rename(route, labels: same)
    end

    # The value of ?rblens=, if authorized. `authorize` is called only for a request that has that parameter.
    def requested_mode(env, settings)
      query = env["QUERY_STRING"]
      requested = query&.include?("rblens=") && query.b[PARAMETER, 1]
      requested if requested && settings.authorized?(env)
    end

    def announce(response, file)
      status, headers, body = response
      [status, headers.respond_to?(:merge) ? headers.merge(HEADER => file) : headers, body]
    end
  end
end
