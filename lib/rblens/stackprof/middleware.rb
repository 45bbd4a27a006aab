# frozen_string_literal: true

require "fileutils"

module StackProf
  # Profiles requests, and saves the accumulated results. As in stackprof, the settings belong to the class.
  class Middleware
    DEFAULTS = { enabled: nil, mode: :cpu, interval: 1000, raw: false, path: "tmp/", metadata: {}.freeze }.freeze

    class << self
      attr_accessor(*DEFAULTS.keys)

      def enabled?(env)
        enabled.respond_to?(:call) ? enabled.call(env) : enabled
      end

      # A path that ends in a slash is a directory. Returns the file's name, or nil if there was nothing to save.
      def save
        result = StackProf.results or return
        target = path.to_s
        target += "stackprof-#{result[:mode]}-#{Process.pid}-#{Time.now.to_i}.dump" if target.end_with?("/")
        FileUtils.mkdir_p(File.dirname(target))
        File.binwrite(target, Marshal.dump(result))
        File.basename(target)
      end
    end

    def initialize(app, options = {})
      @app = app
      @save_every = options[:save_every]
      @profiled = 0
      given = options.reject { |_, value| value.nil? || value == "" }
      DEFAULTS.each { |name, default| Middleware.public_send(:"#{name}=", given.fetch(name) { default.dup }) }
      at_exit { Middleware.save } if options[:save_at_exit]
    end

    def call(env)
      return @app.call(env) unless Middleware.enabled?(env)

      begin
        StackProf.start(%i[mode interval raw metadata].to_h { |name| [name, Middleware.public_send(name)] })
        @app.call(env)
      ensure
        StackProf.stop
        Middleware.save if @save_every&.positive? && ((@profiled += 1) % @save_every).zero?
      end
    end
  end
end
