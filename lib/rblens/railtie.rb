# frozen_string_literal: true

require_relative "core" unless defined?(RbLens::Session)
require "rails/railtie"

module RbLens
  # Takes `config.rblens`, and has Rails's requests and jobs follow RbLens.configure. It uses no initializer and no
  # middleware, since Rails ignores those of a gem that is loaded, or configured, too late.
  class Railtie < ::Rails::Railtie
    # Settings wait until the app has a root. After that each applies as it is set.
    class Config < ::ActiveSupport::OrderedOptions
      def apply
        @applied = true
        Settings.current = Settings.current.merge(**self)
      end

      def []=(name, value)
        super
        Settings.current = Settings.current.merge(name.to_sym => value) if defined?(@applied)
      end
    end

    config.rblens = settings = Config.new
    ::ActiveSupport.on_load(:before_initialize) { settings.apply }
    Integrations.install
    ActiveJobHook.install
    WebRequest.rails = true
  end
end
