# frozen_string_literal: true

require_relative "profiling"

# What a request is named, and that its raw path is kept nowhere. test/apps has the real routers.
class RoutesTest < RbLensTest
  include Profiling

  # Gives the name of each request.
  def names_of(requests)
    evaluate(<<~RUBY)
      require "rblens/route_names"
      (#{requests}).map { |verb, path| RbLens::Routes.first_name({ "REQUEST_METHOD" => verb, "PATH_INFO" => path }, false) }
    RUBY
  end

  MASKED = {
    "" => "/", "/" => "/", "/orders/" => "/orders", "/api/v2/line_items.json" => "/api/v2/line_items.json",
    "/.well-known/health-check" => "/.well-known/health-check", "/graphql/getUser" => "/graphql/getUser",
    "/orders/12/items/3.json" => "/orders/*/items/*", "/a/123e4567-e89b-12d3-a456-426614174000" => "/a/*",
    "/a/deadbeefcafe" => "/a/*", "/a/aGVsbG8gd29ybGQ=" => "/a/*", "/a/xKfPqRsTuVwZ" => "/a/*",
    "/a/kxzvbtrwplm" => "/a/*", "/a/me@example.com" => "/a/*", "/a/me%40example.com" => "/a/*",
    "/a/jane.doe" => "/a/*", "/assets/app-9f2c7ab4.js" => "/assets/*", "/a/how-i-lost-my-job" => "/a/*",
    "/a/b;jsessionid=x" => "/a/*", "/a/\xFF/\0" => "/a/*/*", "/a//b" => "/a/*/b",
    "/password_resets/opensesame/edit" => "/password_resets/*/edit", "/password_resets/new" => "/password_resets/new",
    "/a" * 50 => "#{"/a" * 8}/**"
  }.freeze

  def test_segments_that_may_vary_are_masked
    requests = MASKED.keys.map { "['GET', #{_1.dump}]" }.join(", ")
    assert_equal(MASKED.values.map { "GET #{_1}" }, names_of("[#{requests}]"))
    assert_equal ["OTHER /a"] * 2, names_of('[["SECRET", "/a"], [nil, "/a"]]')
  end

  WORDS = "%w[ba ko mi nu ra so ti vu].repeated_permutation(4).map(&:join)"

  def test_a_position_with_many_words_is_masked_and_the_others_stay
    names = names_of("#{WORDS}.map { |word| ['GET', \"/users/\#{word}/posts\"] } << ['GET', '/orders/recent']")
    assert_equal [18, "GET /users/*/posts", "GET /orders/recent"], [names.uniq.size, *names.last(2)]
  end

  def test_names_and_memory_are_bounded
    count, bytes = evaluate(<<~RUBY)
      require "rblens/route_names"
      mask = RbLens::PathMask.new
      words = #{WORDS}
      names = Array.new(50_000) { mask.name(%w[GET PUT].sample, "/\#{words.sample(1 + rand(6)).join("/")}") }
      [names.uniq.size, Marshal.dump(mask).size]
    RUBY
    assert_operator count, :<=, 202
    assert_operator bytes, :<, 100_000
  end

  def test_a_pattern_that_the_app_gives_also_masks_requests_that_it_does_not_name
    assert_equal ["GET /users/*/posts", "GET /users/:name/posts"], evaluate(<<~RUBY)["labels"]["route"].keys.sort
      app = RbLens::Rack.new(lambda do |env|
        env["rblens.route"] = "GET /users/:name/posts" if env["PATH_INFO"].include?("alice")
        alpha
        [200, {}, []]
      end)
      get = ->(name) { app.call("REQUEST_METHOD" => "GET", "PATH_INFO" => "/users/\#{name}/posts") }
      RbLens.profile { %w[alice bob].each(&get) }
    RUBY
  end

  { "a masked path" => ["/reset/SECRET9x/edit", "", "GET /reset/*/edit"],
    "the apps route" => ["/users/secret", "env['rblens.route'] = 'GET /users/:name'", "GET /users/:name"],
    "sinatras route" => ["/users/secret", "env['sinatra.route'] = 'GET /users/:name'", "GET /users/:name"] }
    .each do |title, (path, code, name)|
    define_method("test_#{title.tr(" ", "_")}_is_all_that_is_kept") do
      about = evaluate(<<~RUBY)
        told = Queue.new
        app = RbLens::Rack.new(->(env) { #{code}; alpha; [200, {}, []] }, dir: "kept", one_in: 1,
                               on_profile: ->(_, about) { told << about })
        app.call("REQUEST_METHOD" => "GET", "PATH_INFO" => "#{path}")
        told.pop
      RUBY
      found = report(about["path"])
      assert_equal %w[alpha], parts(found)
      assert_equal [name, "request #{name}", name, [name]],
                   [about["name"], found["command"], found["metadata"]["name"], found["labels"]["route"].keys]
      assert_includes contents(about["path"]), name
      refute_match(/secret/i, about.to_s.b + contents(about["path"]))
    end
  end
end
