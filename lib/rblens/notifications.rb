# frozen_string_literal: true

module RbLens
  # Turns ActiveSupport's events into spans. While nothing is profiled, Rails 7.1 and later do not call it.
  module Notifications
    CACHE_CALLS = %w[read read_multi write write_multi delete delete_multi increment decrement].freeze
    EVENTS = ["sql.active_record", "process_action.action_controller",
              *%w[template partial collection layout].map { |part| "render_#{part}.action_view" },
              *CACHE_CALLS.map { |call| "cache_#{call}.active_support" }].freeze

    # Dialects disagree on where a literal ends, so a statement is kept only up to where its first may begin. In MySQL
    # that includes a word in double quotes, which therefore passes only where it must be a name.
    QUOTED_NAME = /"\w+"\."\w+"|"\w+"\.|\b(?:FROM|JOIN|INTO|UPDATE|SET|AS)\s+"\w+"/i.freeze
    SAFE = %r{\A(?>#{QUOTED_NAME}|\$\d+|-(?!-)|/(?!\*)|[^'"$\#/-])*}.freeze
    NUMBER = /(?<![\w$])\d[\w.]*/.freeze
    MAX_SQL = 1000

    @subscribed = false

    class << self
      def subscribe
        return if @subscribed

        @subscribed = true
        EVENTS.each { |event| ::ActiveSupport::Notifications.monotonic_subscribe(event, self) }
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
        !Native.active?
      end

      def call(event, started, finished, _id, payload)
        Native.mark(describe(event, payload), started, finished) if Native.active?
      rescue StandardError => e
        Native.mark("#{event} (#{e.class})", started, finished)
      end

      private

      # A span's name. Cache keys are left out, since they often hold a user's data.
      def describe(event, payload)
        case event
        when /\Asql/ then "#{payload[:cached] ? "sql, cached" : "sql"}: #{statement(payload)}"
        when /\Aprocess/ then "action: #{payload[:controller]}##{payload[:action]}"
        when /\Arender/ then "view: #{payload[:identifier].to_s.sub(%r{\A.*/app/views/}, "")}"
        else "cache: #{event[/_(\w+)/, 1]}#{{ true => ", hit", false => ", miss" }[payload[:hit]]}"
        end
      end

      def statement(payload)
        sql = payload[:sql].to_s.byteslice(0, MAX_SQL).scrub
        shown = Thread.current[:__rblens_sql_values]
        return without_values(sql) unless shown.nil? ? Settings.current.sql_values? : shown

        values = payload[:type_casted_binds]
        values = values.call if values.respond_to?(:call)
        values.nil? || values.empty? ? sql : "#{sql} #{values.inspect}"
      end

      def without_values(sql)
        kept = sql[SAFE]
        "#{kept.gsub(NUMBER, "?").split.join(" ")}#{" ..." if kept.size < sql.size}"
      end
    end
  end
end
