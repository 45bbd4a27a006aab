# frozen_string_literal: true

require_relative "servers"

# Boots a small Rails app from files, in a directory that is not its root, and has it answer requests.
module SmallRails
  include Servers

  SETTINGS = 'authorize: ->(env) { env["user"] == "admin" }, dir: "profiles"'
  APPLICATION = <<~RUBY
    class Site < Rails::Application
      config.root = File.expand_path("site")
      config.eager_load = false
      config.secret_key_base = "x" * 64
      config.hosts.clear
      config.logger = Logger.new($stderr)
      config.log_level = :error
      routes.append { get "/home" => "home#show" }
    end
  RUBY
  # Its initializer comes after rblens's.
  SESSION = <<~RUBY
    Session = Struct.new(:app) { def call(env) = (beta; app.call(env.merge!("user" => env["HTTP_X_USER"]))) }
    Rails.application.config.middleware.use Session
  RUBY
  CLIENT = <<~RUBY
    class HomeController < ActionController::Base
      def show = (alpha; head :ok)
    end
    %w[visitor admin].each do |user|
      puts Rack::MockRequest.new(Site).get("/home?rblens=1", "HTTP_X_USER" => user).headers["x-rblens-profile"]
    end
  RUBY

  # `code` runs before Rails is loaded (`first`), where Bundler would require gems (`gems`), or after the boot (`last`).
  def boot(initializer: "", session: SESSION, env: app_env, **code)
    first, gems, last = code.values_at(:first, :gems, :last)
    FileUtils.mkdir_p(scratch("site/config/initializers"))
    File.write(scratch("site/config/initializers/rblens.rb"), initializer)
    File.write(scratch("site/config/initializers/session.rb"), session)
    source = [first, 'require "rails"', 'require "action_controller/railtie"', gems, APPLICATION, "Site.initialize!",
              last, CLIENT].join("\n")
    run!(Peers::RUBY, program(source), env: env.merge("RAILS_ENV" => "production"))
  end

  # The admin's request alone has a profile, under the app's root, with the time of the middleware and of the action.
  def assert_profiled(run, directory = "profiles")
    refused, name = run.out.lines(chomp: true)
    assert_equal ["", "", [name]], [run.err, refused, Dir.children(scratch("site", directory))]
    assert_equal %w[alpha beta], parts(report(scratch("site", directory, name)))
  end
end
