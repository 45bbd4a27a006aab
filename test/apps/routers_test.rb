# frozen_string_literal: true

require_relative "servers"

# The label `route` in real Sinatra and Grape apps.
class RoutersTest < RbLensTest
  include Servers

  APPS = {
    "sinatra" => 'Class.new(Sinatra::Base) { set :host_authorization, {}; get("/people/:name") { alpha; "hello" } }',
    "grape" => 'Class.new(Grape::API) { get("/people/:name") { alpha; "hello" } }'
  }.freeze

  APPS.each do |library, app|
    feature = library == "sinatra" ? "sinatra/base" : library
    define_method("test_a_request_to_#{library}_is_named_after_its_pattern") do
      env = app_env
      unless run_command(Peers::RUBY, "-e", "gem '#{library}'", env: env).status.success?
        skip "it needs #{library}, which `tools/setup ci` installs"
      end
      run!(Peers::RUBY, "-r#{feature}", "-rrblens", program(<<~RUBY), env: env)
        client = Rack::MockRequest.new(RbLens::Rack.new(#{app}, dir: "kept", one_in: 1))
        RbLens.profile(out: "all.rbl") { abort unless client.get("/people/alice").ok? && client.get("/bob").not_found? }
      RUBY
      assert_equal %w[alpha], parts(report("all.rbl", "--label", "route=GET /people/:name"))
      assert_equal(["request GET /people/:name", "request GET /**"], kept.map { report(_1)["command"] })
      ["all.rbl", *kept].each { |path| refute_match(/alice|bob/, File.basename(path) + JSON.generate(report(path))) }
    end

    define_method("test_a_script_that_calls_#{library}_needs_no_middleware") do
      run!(Peers::RUBY, "-r#{feature}", "-rrblens", program(<<~RUBY), env: app_env)
        client = Rack::MockRequest.new(#{app})
        RbLens.profile(out: "all.rbl") { 2.times { client.get("/people/alice") } }
      RUBY
      assert_equal({ "GET /people/:name" => 2 }, counts("route", "all.rbl"))
    end
  end
end
