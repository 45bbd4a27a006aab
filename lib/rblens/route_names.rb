# frozen_string_literal: true

require_relative "url_path_mask"

module RbLens
  # Names requests: after the action or the pattern that Rails, Sinatra or Grape chose, and else after the masked path.
  module Routes
    GIVEN = "rblens.route" # in the env: a name that the app gives

    PATHS = PathMask.new
    UNKNOWN = [*PathMask::VERBS, "OTHER"].to_h { |verb| [verb, "#{verb} #{PathMask::REST}"] }.freeze

    class << self
      def router?(app)
        kind = app.is_a?(Class) ? app : app.class
        kind.ancestors.map(&:name).intersection(%w[Sinatra::Base Sinatra::Wrapper Grape::API Grape::API::Instance]).any?
      end

      def router_loaded?
        defined?(::Rails::Engine) || defined?(::Sinatra::Base) || defined?(::Grape::API) ? true : false
      end

      # The name that a request begins with. If a router will give a better one, nothing of the path is used.
      def first_name(env, routed)
        return env[GIVEN] if env[GIVEN]
        return unknown(env["REQUEST_METHOD"]) if routed || env.key?("action_dispatch.routes")

        of_path(env["REQUEST_METHOD"], env["SCRIPT_NAME"], env["PATH_INFO"])
      end

      def unknown(verb)
        UNKNOWN[verb] || UNKNOWN.fetch("OTHER")
      end

      # The route, once the app has run; or nil.
      def found(env)
        env["sinatra.route"] || of_grape(env) || with_verb(env, env["action_dispatch.route_uri_pattern"])
      end

      def of_path(verb, script_name, path)
        PATHS.name(verb, path && (!script_name || script_name.empty?) ? path : "#{script_name&.b}#{path&.b}")
      end

      # With a route such as ":controller/:action" the visitor chooses the name.
      def of_action(controller, name)
        known = controller.action_methods.include?(name.to_s)
        "#{controller.name}##{known ? name : PATHS.name("GET", "/#{name}").delete_prefix("GET /")}"
      end

      def of_grape(env)
        arguments = env["grape.routing_args"]
        route = arguments[:route_info] if arguments.is_a?(Hash)
        with_verb(env, route.origin) if route.respond_to?(:origin)
      end

      private

      def with_verb(env, pattern)
        "#{PathMask.verb(env["REQUEST_METHOD"])} #{pattern}" if pattern
      end
    end
  end
end
