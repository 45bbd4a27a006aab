# frozen_string_literal: true

require_relative "call_forwarder"

module RbLens
  # A response's body that does its work after the app has returned. Its request ends when it has been sent or closed.
  class StreamingBody < CallForwarder
    OPTIONAL = %i[each call to_ary].freeze

    class << self
      # Servers recognise a file, an array, a hijack and their own kinds of body by class or by method, so those stay as
      # they are.
      def wanted?(env, status, headers, body)
        return false if body.is_a?(Array) || status == 101 || body.respond_to?(:to_path)
        return false if env["rack.hijack_io"] || (headers.is_a?(Hash) && headers.key?("rack.hijack")) || falcons?(body)

        body.respond_to?(:to_ary) ? rails_stream?(env) : body.respond_to?(:each) || body.respond_to?(:call)
      end

      private

      def falcons?(body)
        defined?(::Protocol::HTTP::Body::Readable) && body.is_a?(::Protocol::HTTP::Body::Readable)
      end

      # Before Rails 8, a streaming body has to_ary too.
      def rails_stream?(env)
        controller = env["action_controller.instance"]
        body = controller.response_body if controller.respond_to?(:response_body)
        body.respond_to?(:each) && !body.is_a?(Array)
      end
    end

    def initialize(body, request)
      super(body)
      @request = request
    end

    def respond_to?(name, *)
      OPTIONAL.include?(name.to_sym) ? @target.respond_to?(name) : super
    end

    def each(&block)
      block ? @request.finishing { @target.each(&block) } : enum_for(:each)
    end

    def call(stream)
      @request.finishing { @target.call(stream) }
    end

    # A server that gets an array need not close the body.
    def to_ary
      return unless @target.respond_to?(:to_ary)

      @request.within { @target.to_ary }.tap { |parts| @request.finish if parts.is_a?(Array) }
    end

    def close
      @request.finishing { @target.close if @target.respond_to?(:close) }
    end
  end
end
