# frozen_string_literal: true

require "opentelemetry"
require_relative "../rblens"

module RbLens
  # Keeps the labels trace_id and span_id in step with OpenTelemetry's current span, if that is sampled.
  module OpenTelemetryLabels
    NONE = { trace_id: nil, span_id: nil }.freeze

    # One for each context that this fiber has attached.
    def self.scopes
      Thread.current[:__rblens_traces] ||= []
    end

    def self.current
      span = ::OpenTelemetry::Trace.current_span.context
      span.valid? && span.trace_flags.sampled? ? { trace_id: span.hex_trace_id, span_id: span.hex_span_id } : NONE
    end

    def attach(context)
      super.tap { OpenTelemetryLabels.scopes << Native.open_labels(OpenTelemetryLabels.current) }
    end

    def detach(token)
      super.tap { OpenTelemetryLabels.scopes.pop&.close }
    end

    def clear
      super.tap { OpenTelemetryLabels.scopes.reverse_each(&:close).clear }
    end

    ::OpenTelemetry::Context.singleton_class.prepend(self)
  end
end
