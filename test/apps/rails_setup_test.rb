# frozen_string_literal: true

require_relative "small_rails"

# Each way and each time of loading and configuring rblens in Rails.
class RailsSetupTest < RbLensTest
  include SmallRails

  CONFIGURE = "RbLens.configure(#{SETTINGS})"
  REQUIRE = 'require "rblens"'

  { "required_by_its_initializer" => { initializer: "#{REQUIRE}\n#{CONFIGURE}" },
    "configured_after_initialize" =>
      { gems: REQUIRE, initializer: "Rails.application.config.after_initialize { #{CONFIGURE} }" },
    "required_before_rails" => { first: REQUIRE, initializer: CONFIGURE },
    "given_config_rblens_after_the_boot" =>
      { last: "#{REQUIRE}\n{ #{SETTINGS} }.each { |name, value| Site.config.rblens[name] = value }" } }
    .each do |title, parts|
    define_method("test_it_profiles_when_#{title}") { assert_profiled boot(**parts) }
  end

  def test_the_first_snippet_of_the_docs_works_without_sidekiq
    snippet = File.read("#{ROOT}/docs/production.md")[%r{# config/initializers/rblens.rb\n(.*?)\n\n}m, 1]
    first = <<~RUBY
      Gem::Specification.all = Gem::Specification.reject { |spec| spec.name == "sidekiq" }
      at_exit { abort "Sidekiq was found" if defined?(Sidekiq) }
      def admin(name) = Struct.new(:user).new(Struct.new(:admin?).new(name == "admin"))
    RUBY
    session = SESSION.sub('"user" => env["HTTP_X_USER"]', '"warden" => admin(env["HTTP_X_USER"])')
    assert_profiled boot(first: first, initializer: snippet, session: session), "tmp/profiles"
  end

  def test_a_continuous_profile_is_under_the_root_and_counts_each_request_once
    boot(initializer: "#{REQUIRE}\nRbLens.continuous(dir: 'ring')\n#{CONFIGURE}",
         session: "#{SESSION}\nRails.application.config.middleware.use RbLens::Rack")
    assert_equal({ "HomeController#show" => 2 }, counts("route", "site/ring"))
    assert_equal 1, Dir.children(scratch("site/profiles")).size
  end
end
