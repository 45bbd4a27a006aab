# frozen_string_literal: true

require_relative "boot"
require "rails"
%w[active_record active_job action_controller action_mailer rails/test_unit].each { |name| require "#{name}/railtie" }

require_relative "stopwatch" if ENV["STOPWATCH"]
Bundler.require(:default, *ENV.fetch("GROUP", nil))

module Blog
  # An app with a slow boot and a slow suite.
  class Application < Rails::Application
    config.load_defaults 8.1
    config.eager_load = false
    config.secret_key_base = "0" * 64
    config.active_record.maintain_test_schema = false

    initializer "blog.warm_up" do
      sleep 0.25 if ENV["GROUP"]
    end
  end
end
