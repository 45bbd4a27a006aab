# frozen_string_literal: true

require_relative "job"
require_relative "web_request"

module RbLens
  # Where servers and frameworks begin and name a request or a job. MethodHook puts these methods into their classes.
  module ServerHooks
    # The first Rack app that Puma calls.
    module Puma
      def call(env)
        WebRequest.record(env) { __rblens_call(env) }
      end
    end

    # Puma's answer to an exception that nothing rescued.
    module PumaError
      def lowlevel_error(error, env, *rest)
        WebRequest.announce(__rblens_lowlevel_error(error, env, *rest), env)
      end
    end

    # The same of Rack::ShowExceptions, on a server where a request begins only at our middleware.
    module RackError
      def call(env)
        WebRequest.announce(__rblens_call(env), env)
      end
    end

    # Falcon's adapter has a `call` for each version of Rack, but one constructor.
    module Falcon
      def initialize(app, *rest)
        __rblens_initialize(app.respond_to?(:call) ? Outermost.new(app) : app, *rest)
      end
      ruby2_keywords :initialize
    end

    # Wraps an app's `call`, and delegates every other method to the app.
    class Outermost < CallForwarder
      def call(env)
        WebRequest.record(env) { @target.call(env) }
      end
    end

    # A framework's own entry, for other servers and for scripts.
    module App
      def call(env)
        WebRequest.current ? __rblens_call(env) : WebRequest.record(env) { __rblens_call(env) }
      end
    end

    # The routes come after all middleware, so here `authorize` can see the session and the user.
    module RailsRoutes
      def call(env)
        settings = WebRequest.rails_settings
        settings ? Rack.admit(env, settings, true) { __rblens_call(env) } : __rblens_call(env)
      end
    end

    # Names a request after its first action. A later one only renders its error.
    module RailsAction
      def dispatch(name, *rest)
        request = WebRequest.current
        request.route = Routes.of_action(self.class, name) if request && !request.route
        __rblens_dispatch(name, *rest)
      end
    end

    # The action runs on a thread of a pool.
    module RailsLive
      def new_controller_thread(&action)
        request = WebRequest.current
        request ? __rblens_new_controller_thread { request.within(&action) } : __rblens_new_controller_thread(&action)
      end
    end

    # Names a request after its pattern.
    module SinatraRoute
      def route_eval(&block)
        WebRequest.current&.route = env["sinatra.route"]
        __rblens_route_eval(&block)
      end
    end

    # Names a request after its pattern.
    module GrapeRoute
      def call(env)
        WebRequest.current&.route = Routes.of_grape(env)
        __rblens_call(env)
      end
    end

    # Covers a job's middleware, and Rails's reloader.
    module SidekiqJob
      def dispatch(job, *rest, &block)
        return __rblens_dispatch(job, *rest, &block) unless Native.active?

        Job.run(job["wrapped"] || job["class"], job["jid"]) { __rblens_dispatch(job, *rest, &block) }
      end
    end

    # With any adapter.
    module ActiveJob
      def perform_now
        return __rblens_perform_now if !Native.active? || Job.running?(provider_job_id) # recorded by the queue

        Job.run(self.class.name, job_id) { __rblens_perform_now }
      end
    end
  end
end
