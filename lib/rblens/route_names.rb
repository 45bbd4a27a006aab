# frozen_string_literal: true

require_relative "url_path_mask"

module RbLens
  # Names requests: after the action or the pattern that Rails, Sinatra or Grape chose, and else after the masked path.
  module Routes
    # Keys in the env: a name that the app gives, and the one that a router's hook found.
    GIVEN = "rblens.route"
    MATCHED = "rblens.matched_route"
    # The middleware's settings, so a hook can tell that the request came through it.
    SETTINGS = "rblens.settings"

    PATHS = PathMask.new

    # Names a request after its action.
    module RailsHook
      def dispatch(name, request, response)
        return super unless request.has_header?(SETTINGS)

        # With a route such as ":controller/:action" the visitor chooses the name.
        known = self.class.action_methods.include?(name.to_s)
        action = known ? name : PATHS.name("GET", "/#{name}").delete_prefix("GET /")
        Routes.within(request.env, "#{self.class.name}##{action}") { super }
      end
    end

    # Names a request after its pattern.
    module SinatraHook
      private

      def route_eval
        Routes.within(env, env["sinatra.route"]) { super }
      end
    end

    # Names a request after its pattern.
    module GrapeHook
      def call(env)
        Routes.within(env, Routes.of_grape(env)) { super }
      end
    end

    @hooked_rails = false

    class << self
      def hook_routers
        ::Sinatra::Base.prepend(SinatraHook) if defined?(::Sinatra::Base)
        ::Grape::Endpoint.prepend(GrapeHook) if defined?(::Grape::API)
        return if @hooked_rails || !defined?(::ActiveSupport) || !::ActiveSupport.respond_to?(:on_load)

        @hooked_rails = true
        ::ActiveSupport.on_load(:action_controller) { prepend RailsHook }
      end

      def router?(app)
        kind = app.is_a?(Class) ? app : app.class
        kind.ancestors.map(&:name).intersection(%w[Sinatra::Base Sinatra::Wrapper Grape::API Grape::API::Instance]).any?
      end

      # The name that a request begins with. If a router will give a better one, nothing of the path is used.
      def first_name(env, routed)
        return env[GIVEN] if env[GIVEN]
        return "#{verb(env)} #{PathMask::REST}" if routed || env.key?("action_dispatch.routes")

        PATHS.name(env["REQUEST_METHOD"], "#{env["SCRIPT_NAME"]&.b}#{env["PATH_INFO"]&.b}")
      end

      # The route, once the app has run; or nil.
      def found(env)
        env[GIVEN] || env[MATCHED] || env["sinatra.route"] || of_grape(env) ||
          with_verb(env, env["action_dispatch.route_uri_pattern"])
      end

      def of_grape(env)
        arguments = env["grape.routing_args"]
        route = arguments[:route_info] if arguments.is_a?(Hash)
        with_verb(env, route.origin) if route.respond_to?(:origin)
      end

      def within(env, route, &block)
        return yield unless route && env.key?(SETTINGS)

        env[MATCHED] = route
        Native.label(route: env[GIVEN] || route, &block)
      end

      private

      def verb(env)
        PathMask.verb(env["REQUEST_METHOD"])
      end

      def with_verb(env, pattern)
        "#{verb(env)} #{pattern}" if pattern
      end
    end
  end
end
