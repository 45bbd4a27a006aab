# frozen_string_literal: true

require_relative "core" unless defined?(RbLens::Session)
require "rails/railtie"

module RbLens
  # Takes `config.rblens`, and adds the middleware if that asks for any request to be profiled.
  class Railtie < ::Rails::Railtie
    config.rblens = ::ActiveSupport::OrderedOptions.new

    # The middleware goes last, so that `authorize` can see the session and the user.
    initializer "rblens", after: :load_config_initializers do |app|
      RbLens.configure(**app.config.rblens)
      app.middleware.use(Rack) if Settings.current.for_requests?
      Notifications.subscribe
      ActiveJobHook.install
    end
  end
end
