# frozen_string_literal: true

require_relative "../store"

# Sinatra 3 with Rack 2 and redis 4, on Puma.
class SinatraTest < RbLensTest
  include Store

  CONFIG = <<~'RUBY'
    gem "sinatra", "~> 3.2"
    gem "redis", "~> 4.8"
    require "sinatra/base"
    require "redis"
    class ::Object; def slow_row = sleep(0.1) && "row\n"; end
    run(Class.new(Sinatra::Base) do
      redis = Redis.new
      get("/people/:name") { 1500.times { redis.get("secret-#{_1}") }; redis.pipelined(&:ping); Rack.release }
      get("/rows") { stream { |out| 3.times { out << slow_row } } }
    end)
  RUBY

  def test_requests_are_recorded_with_no_set_up
    File.write(scratch("config.ru"), CONFIG)
    @port = free_port
    env = app_env("REDIS_URL" => start_redis, **more_gems("apps-rack2", "apps-more"))
    serve("puma", RBLENS, "record", "-q", "-o", "all.rbl", "--", Peers::RUBY, "-e",
          'gem "rack", "~> 2.2"; load Gem.bin_path("puma", "puma")', "--", "-b", "tcp://127.0.0.1:#{@port}", env: env)
    await_log("puma", /Use Ctrl-C/)
    3.times { assert_equal ["2.2", "row\n" * 3], [get("/people/secret-name").body[0, 3], get("/rows").body] }
    assert_equal "404", get("/secret-page").code
    stop_server(@servers.last)
    assert_equal({ "GET /people/:name" => 3, "GET /rows" => 3, "GET /**" => 1 }, counts("route", "all.rbl"))
    assert_operator total(report("all.rbl", "--label", "route=GET /rows"), "slow_row"), :>, 0.7
    found = report("all.rbl", "--label", "route=GET /people/:name")
    assert_equal({ "redis: GET 127.0.0.1" => 4500, "redis: PIPELINE 127.0.0.1" => 3 },
                 found["spans"].transform_values { _1["count"] })
    timing { assert_equal ["sequential_io", 8], found["findings"].first.values_at("kind", "line") }
    refute_match(/secret-/, contents(scratch("all.rbl")))
  end
end
