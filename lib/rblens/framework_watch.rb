# frozen_string_literal: true

module RbLens
  # Waits for the program to load a server, a job framework, a test framework or i18n, and only then loads the hooks.
  # Its TracePoint event fires once for each file, and changes no instruction.
  module FrameworkWatch
    FILES = %r{/(?:puma/configuration|protocol/rack/adapter/generic|rails/engine|sinatra/base|grape/api/instance|
                   sidekiq/processor|active_job/execution|rails/initializable|i18n/backend/base|
                   rspec/core|lib/minitest|minitest/test|factory_bot)\.rb\z}x.freeze

    @trace = nil

    class << self
      def start
        return if @trace

        @trace = TracePoint.new(:script_compiled) do |event|
          found if !event.eval_script && framework?(event.instruction_sequence.path)
        end
        $LOADED_FEATURES.any? { |path| framework?(path) } ? found : @trace.enable
      end

      private

      # A regexp would raise on a name that is not valid in its encoding.
      def framework?(path)
        path.is_a?(String) && FILES.match?(path.ascii_only? ? path : path.b)
      end

      def found
        @trace.disable
        Session.safely { Integrations.install(probes: true) }
      end
    end
  end
end
