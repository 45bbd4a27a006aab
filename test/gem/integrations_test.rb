# frozen_string_literal: true

require_relative "profiling"

# How libraries are found and hooked, on every Ruby. test/apps has the real ones.
class IntegrationsTest < RbLensTest
  include Profiling

  PUMA = <<~RUBY
    module Puma
      class Configuration
        class ConfigMiddleware
          def initialize(app); @app = app; end
          def call(env); @app.call(env); end
        end
      end
    end
  RUBY
  GET = <<~RUBY
    def get(path, &app)
      Puma::Configuration::ConfigMiddleware.new(app).call("REQUEST_METHOD" => "GET", "PATH_INFO" => path)
    end
  RUBY

  def setup
    FileUtils.mkdir(scratch("puma"))
    File.write(scratch("puma/configuration.rb"), PUMA)
  end

  def ruby(source, *options)
    [RUBY, "-w", "-I", LIB, "-I", scratch, *options, program(GET + source)]
  end

  def recorded(source)
    rblens!("record", "-q", "-o", "a.rbl", "--", *ruby(source)).tap { |run| assert_empty run.err }.out
  end

  def test_a_server_is_found_whenever_it_is_loaded
    serve = '2.times { |id| get("/orders/#{id}") { alpha; [200, {}, []] } }' # rubocop:disable Lint/InterpolationCheck
    load = 'require "puma/configuration"'
    run!(*ruby("#{load}; #{serve}", "-rrblens/auto"), env: { "RBLENS_OUT" => "auto.rbl" })
    run!(*ruby("#{load}; RbLens.continuous(dir: 'after'); #{serve}", "-rrblens"))
    run!(*ruby("RbLens.continuous(dir: 'before'); #{load}; #{serve}", "-rrblens"))
    %w[auto.rbl after before].each { |path| assert_equal({ "GET /orders/*" => 2 }, counts("route", path), path) }
  end

  def test_a_request_between_two_samples_is_counted
    source = 'require "puma/configuration"; alpha; get("/quick") { [200, {}, []] }; alpha'
    rblens!("record", "-q", "-o", "a.rbl", "--interval", "10ms", "--", *ruby(source))
    assert_equal({ "GET /quick" => 1 }, counts("route", "a.rbl"))
  end

  def test_the_program_sees_the_same_constants_libraries_and_responses
    source = <<~RUBY
      autoload :Redis, "never"
      require "puma/configuration"
      response = [200, {}, []]
      p get("/") { |env| p env; response }.equal?(response)
      p((get("/") { raise IOError, "planned" } rescue [$!, $!.backtrace_locations.first.lineno]))
      p Puma::Configuration::ConfigMiddleware.then { [_1.ancestors.first, _1.instance_methods(false)] }
      p Object.constants.sort - [:RbLens], $LOADED_FEATURES.reject { _1.start_with?(#{LIB.dump}) }
    RUBY
    assert_equal run!(*ruby(source)).out, recorded(source)
    assert_includes contents(scratch("a.rbl")), "IOError"
  end

  def test_without_a_server_nothing_is_hooked
    assert_equal "[]\n", recorded(<<~RUBY)
      require "net/http"
      p Net::HTTP.private_instance_methods.grep(/rblens/) + $LOADED_FEATURES.grep(/rblens.integrations/)
    RUBY
  end

  def test_a_trap_handler_may_start_a_profile_of_a_framework
    run = run!(*ruby(<<~RUBY, "-rrblens"))
      module Sinatra; end
      trap("USR1") { RbLens.start }
      Process.kill("USR1", Process.pid)
      sleep 0.01 until RbLens.running?
      print RbLens.stop.class
    RUBY
    assert_equal ["RbLens::Profile", ""], [run.out, run.err]
  end

  def test_other_libraries_may_wrap_the_same_method_before_and_after
    File.write(scratch("puma/configuration.rb"), <<~RUBY + PUMA)
      module Puma; class Configuration; class ConfigMiddleware
        prepend(Module.new { def call(env); print "prepended "; super; end })
      end; end; end
    RUBY
    assert_equal "prepended ", recorded('require "puma/configuration"; get("/") { alpha; [200, {}, []] }')
    assert_equal({ "GET /" => 1 }, counts("route", "a.rbl"))
    File.write(scratch("puma/configuration.rb"), PUMA)
    assert_equal "aliased ", recorded(<<~RUBY)
      require "puma/configuration"
      class Puma::Configuration::ConfigMiddleware
        alias before call
        def call(env); print "aliased "; before(env); end
      end
      get("/") { alpha; [200, {}, []] }
    RUBY
    assert_equal({ "GET /" => 1 }, counts("route", "a.rbl"))
  end

  def test_time_before_the_middleware_is_kept_only_for_the_authorized
    names = evaluate(<<~RUBY)
      #{GET}
      require #{scratch("puma/configuration").dump}
      inner = RbLens::Rack.new(->(_) { alpha; [200, {}, []] }, dir: "kept", authorize: ->(env) { env["admin"] })
      [[true, "1"], [false, "1"], [nil, "1"], [true, "alloc"]].map do |admin, mode|
        response = Puma::Configuration::ConfigMiddleware.new(lambda do |env|
          beta
          admin.nil? ? [401, {}, []] : inner.call(env.merge("admin" => admin))
        end).call("REQUEST_METHOD" => "GET", "PATH_INFO" => "/", "QUERY_STRING" => "rblens=\#{mode}")
        abort "still profiling" if RbLens::Native.active?
        response[1]["x-rblens-profile"]
      end
    RUBY
    assert_equal [names.values_at(0, 3).sort, [nil, nil]], [Dir.children(scratch("kept")).sort, names[1, 2]]
    assert_equal [%w[alpha beta], "alloc"], [parts(report("kept/#{names[0]}")), report("kept/#{names[3]}")["mode"]]
  end
end
