# frozen_string_literal: true

require_relative "request_settings"
require_relative "sql_mask"

module RbLens
  # Turns ActiveSupport's events into spans. While nothing is profiled, Rails 7.1 and later do not call it.
  module Notifications
    CACHE_CALLS = %w[read read_multi write write_multi delete delete_multi increment decrement].freeze
    EVENTS = ["sql.active_record", "process_action.action_controller",
              *%w[template partial collection layout].map { |part| "render_#{part}.action_view" },
              *CACHE_CALLS.map { |call| "cache_#{call}.active_support" }].freeze

    ASSOCIATION = :__rblens_association # fiber-local: the association that the next query loads

    MAX_NAMES = 1000 # that are remembered, of each kind

    @only_in_requests = false
    @queries = {} # by statement, the names of those that hold no quoted value
    @views = {} # by path

    class << self
      # For a test suite, which the spans of all its factories' queries would slow.
      attr_writer :only_in_requests

      # Returns nil once subscribed, or false if ActiveSupport has not finished defining `notifications`.
      def subscribe(notifications)
        return false unless notifications.respond_to?(:monotonic_subscribe) && notifications.notifier

        EVENTS.each { |event| notifications.monotonic_subscribe(event, self) }
        nil
      end

      # For a request whose middleware has its own setting.
      def showing_values(shown)
        return yield if shown == Settings.current.sql_values?

        begin
          Thread.current[:__rblens_sql_values] = shown
          yield
        ensure
          Thread.current[:__rblens_sql_values] = nil
        end
      end

      def silenced?(_event)
        !Native.active? || (@only_in_requests && !Native.current_request)
      end

      def call(event, started, finished, _id, payload)
        Native.count_objects(false)
        Native.mark(describe(event, payload), started, finished, labels(event, payload)) unless silenced?(event)
      rescue StandardError => e
        Native.mark("#{event} (#{e.class})", started, finished)
      ensure
        Native.count_objects(true)
      end

      private

      # A span's name. Cache keys are left out, since they often hold a user's data.
      def describe(event, payload)
        return query_name(payload) if event.start_with?("sql")
        return view_name(payload[:identifier].to_s) if event.start_with?("render")
        return "action: #{payload[:controller]}##{payload[:action]}" if event.start_with?("process")

        "cache: #{event[/_(\w+)/, 1]}#{{ true => ", hit", false => ", miss" }[payload[:hit]]}"
      end

      def remember(names, key, name)
        names.clear if names.size >= MAX_NAMES
        names[key] = name
      end

      def view_name(path)
        @views[path] || remember(@views, path, "view: #{path.sub(%r{\A.*/app/views/}, "")}")
      end

      # Masking a statement costs more than all else that a span does.
      def query_name(payload)
        sql = payload[:sql].to_s
        shown = Thread.current[:__rblens_sql_values]
        shown = Settings.current.sql_values? if shown.nil?
        name = shown ? "sql: #{with_values(sql, payload[:type_casted_binds])}" : @queries[sql] || masked_name(sql)
        payload[:cached] ? name.sub("sql", "sql, cached") : name
      end

      def masked_name(sql)
        name = "sql: #{SqlMask.without_values(sql)}"
        name.end_with?(SqlMask::CUT) ? name : remember(@queries, sql, name)
      end

      # The association is for one query: later ones come from the callbacks of its records.
      def labels(event, payload)
        association = Thread.current[ASSOCIATION]
        return unless association && event.start_with?("sql") && payload[:name] != "SCHEMA"

        Thread.current[ASSOCIATION] = nil
        { association: "#{association.owner.class.name}##{association.reflection.name}" }
      end

      def with_values(statement, values)
        sql = statement.byteslice(0, SqlMask::MAX_KEPT).scrub
        values = values.call if values.respond_to?(:call)
        values.nil? || values.empty? ? sql : "#{sql} #{values.inspect}"
      end
    end
  end
end
