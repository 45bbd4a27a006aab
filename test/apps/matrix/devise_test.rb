# frozen_string_literal: true

require_relative "../small_rails"

# `authorize` gets the user from Devise, and the profile has the time before that.
class DeviseTest < RbLensTest
  include SmallRails

  INITIALIZER = <<~RUBY
    require "rblens"
    require "devise/orm/active_record"
    RbLens.configure(authorize: ->(env) { env["warden"].user&.admin? }, dir: "profiles")
  RUBY
  # It signs in with each user's password, and then sends only the session's cookie.
  USERS = <<~RUBY
    ActiveRecord::Base.with_connection do |db|
      db.create_table(:users) { |table| table.string :email, :encrypted_password }
    end
    ApplicationController = Class.new(ActionController::Base)
    COOKIES = %w[visitor admin].to_h do |name|
      user = User.create!(email: name, password: "sesame")
      params = { user: { email: user.email, password: "sesame" } }
      [name, Rack::MockRequest.new(Site).post("/users/sign_in", params: params).headers["set-cookie"][/[^;]+/]]
    end
  RUBY
  SESSION = <<~RUBY
    Cookie = Struct.new(:app) do
      def call(env)
        beta
        env["HTTP_COOKIE"] = COOKIES[env["HTTP_X_USER"]] if env["HTTP_X_USER"]
        app.call(env)
      end
    end
    Rails.application.config.middleware.insert 0, Cookie
    class User < ActiveRecord::Base
      devise :database_authenticatable
      def admin? = email == "admin"
    end
  RUBY

  def test_only_the_signed_in_admin_gets_a_profile
    FileUtils.mkdir_p(scratch("site/config"))
    File.write(scratch("site/config/routes.rb"), "Rails.application.routes.draw { devise_for :users }")
    assert_profiled boot(gems: 'require "active_record/railtie"; require "devise"', initializer: INITIALIZER,
                         session: SESSION, last: USERS,
                         env: app_env("DATABASE_URL" => "sqlite3:site.db", **more_gems("apps-more")))
  end
end
