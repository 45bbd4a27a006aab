# frozen_string_literal: true

require "opentelemetry"
require_relative "../rblens"

module RbLens
  # Keeps the labels trace_id and span_id in step with OpenTelemetry's current span, if that is sampled.
  module OpenTelemetryLabels
    NONE = { trace_id: nil, span_id: nil }.freeze

    def self.update
      span = ::OpenTelemetry::Trace.current_span.context
      sampled = span.valid? && span.trace_flags.sampled?
      Native.relabel(sampled ? { trace_id: span.hex_trace_id, span_id: span.hex_span_id } : NONE)
    end

    def attach(context)
      super.tap { OpenTelemetryLabels.update }
    end

    def detach(token)
      super.tap { OpenTelemetryLabels.update }
    end

    ::OpenTelemetry::Context.singleton_class.prepend(self)
  end
end
