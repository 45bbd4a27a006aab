# frozen_string_literal: true

require_relative "outcome"
require_relative "route_names"
require_relative "streaming_body"

module RbLens
  # One HTTP request, from the first hook or middleware that it meets to the end of its body.
  class WebRequest
    HEADER = "x-rblens-profile"
    FILE = "rblens.profile" # in the env: the header's value, for whatever answers an exception
    RESCUED = %w[action_dispatch.exception sinatra.error].freeze # keys in the env

    @rails = false
    @middleware = nil

    class << self
      # Whether the Railtie is loaded, and the Settings::Overlay of the newest middleware.
      attr_writer :rails, :middleware

      def current
        Native.current_request&.web
      end

      # Runs the block as a new request, if that may be in a profile.
      def record(env, &app)
        Native.active? || expected_settings ? new(env).serve(&app) : yield
      end

      # Adds the header of a profile that was asked for.
      def announce(response, env)
        file = env[FILE] if env.is_a?(Hash)
        return response unless file && response.is_a?(Array) && response[1].respond_to?(:merge)

        [response[0], response[1].merge(HEADER => file), response[2]]
      end

      def rails_settings
        Settings.current if @rails && Settings.current.for_requests?
      end

      # The settings of the middleware that a request will probably reach.
      def expected_settings
        settings = @middleware&.current
        settings&.for_requests? ? settings : rails_settings
      end
    end

    attr_reader :token, :name, :route
    attr_accessor :profiler

    def initialize(env)
      @env = env
      @verb = env["REQUEST_METHOD"]
      @script_name = env["SCRIPT_NAME"]
      @path = env["PATH_INFO"]
      @name = env[Routes::GIVEN] || Routes.unknown(@verb)
      @token = @route = @profiler = @status = @routed = @raised = nil
      @streaming = @finished = false
    end

    # Returns the block's response. With `early`, a profile may begin before the middleware that will decide on it.
    def serve(early: true)
      response = Outcome.watch(self, :returned) do
        @token = Native.begin_request(false, @name, nil)
        @token.web = self
        settings = early && WebRequest.expected_settings
        Rack.anticipate(self, @env, settings) if settings
        follow(yield)
      end
      WebRequest.announce(response, @env)
    end

    # Runs the block, and notes an exception that some middleware further out may rescue.
    def watching(&app)
      Outcome.watch(self, :raised, &app)
    end

    def route=(route)
      return unless route

      @route = route
      Native.name_request(@token, @name = @env[Routes::GIVEN] || route)
    end

    # A middleware knows whether a router follows it. If none does, the path is the best name that there will be.
    def routed=(routed)
      @routed ||= routed
      Native.name_request(@token, @name = Routes.first_name(@env, false)) unless @routed || @route
    end

    # Runs the block for this request, on any thread or fiber.
    def within
      Native.enter_request(@token)
      yield
    ensure
      Native.leave_request(@token)
    end

    def finishing(&block)
      Outcome.watch(self, :finish) { within(&block) }
    end

    def finish(error = nil)
      return if @finished

      @finished = true
      Native.end_request(@token, @name, error ? Outcome.name_of(error) : @status)
      return unless @profiler&.may_keep?

      # Rails's settings are for its whole app, so also for a request that a middleware answers.
      general = @env.key?("action_dispatch.routes") && WebRequest.rails_settings
      @profiler.finish(@name, @status, error || @raised || @env.values_at(*RESCUED).grep(Exception).first, general)
    end

    private

    def raised(error)
      @raised ||= error
    end

    def follow(response)
      return response unless response.is_a?(Array)

      @status, headers, body = response
      @streaming = StreamingBody.wanted?(@env, @status, headers, body)
      @streaming ? [@status, headers, StreamingBody.new(body, self)] : response
    end

    def returned(error)
      return unless @token

      @name = final_name
      return finish(error) if error || !@streaming

      Native.name_request(@token, @name)
      Native.leave_request(@token)
    ensure
      file = @profiler&.asked_file(@name)
      @env[FILE] = file if file
    end

    # Nothing of the path is used if a router might have matched it.
    def final_name
      found = @env[Routes::GIVEN] || @route || Routes.found(@env)
      Routes::PATHS.learn(@name.to_s, found.to_s) if found && @routed == false
      return found || @name if found || !@routed.nil? || Routes.router_loaded?

      Routes.of_path(@verb, @script_name, @path)
    end
  end
end
