# frozen_string_literal: true

require_relative "profiling"

# The middleware and the page, called as a server would call them. test/apps has them in a real one.
class RackTest < RbLensTest
  include Profiling

  APP = <<~RUBY
    ADMIN = ->(env) { env["HTTP_X_KEY"] == "open" }
    def app(**settings)
      inner = ->(env) { env["SCRIPT_NAME"] == "/p" ? RbLens::Page.call(env) : (alpha; [200, {}.freeze, ["hello"]]) }
      RbLens::Rack.new(inner, dir: "kept", **settings)
    end

    def get(app, url, key = "open", base: "")
      path, query = url.split("?")
      status, headers, body = app.call("REQUEST_METHOD" => "GET", "SCRIPT_NAME" => base, "PATH_INFO" => path.to_s,
                                       "QUERY_STRING" => query.to_s, "HTTP_X_KEY" => key)
      [status, headers, body.join.force_encoding("UTF-8").scrub]
    end
  RUBY

  def kept
    Dir.glob("#{scratch("kept")}/*")
  end

  def test_an_authorized_request_is_profiled_in_the_mode_that_it_asks_for
    answers = evaluate("#{APP}%w[a=b&rblens=1 rblens=alloc].map { |query| get(app(authorize: ADMIN), '/a?' + query) }")
    found = answers.map { |_, headers| report("kept/#{headers.fetch("x-rblens-profile")}") }
    assert_equal([[200, "hello"]] * 2, answers.map { |answer| answer.values_at(0, 2) })
    assert_equal [%w[wall alloc], %w[alpha], ["GET /a"]],
                 [found.map { _1["mode"] }, parts(found.first), found.first["labels"]["route"].keys]
  end

  def test_nobody_else_can_start_one
    run = run_gem(<<~RUBY)
      #{APP}
      p [get(app, "/?rblens=1"), get(app(authorize: ADMIN), "/?rblens=1", "wrong"),
         get(app(authorize: ->(_) { raise "no session" }), "/?rblens=1"),
         get(app(authorize: ->(_) { abort "asked" }), "/?xrblens=1&q=rblens=1")].uniq
    RUBY
    assert_equal [%([[200, {}, "hello"]]\n), []], [run.out, kept]
    assert_match(/authorize failed.*no session/, run.err)
  end

  def test_one_in_so_many_is_kept_and_the_visitor_is_not_told
    headers = evaluate(<<~RUBY)
      #{APP}
      picky = RbLens::Rack.new(->(_) { sleep 0.002; [200, {}, []] }, dir: "kept", one_in: 10)
      Array.new(400) { get(picky, "/")[1] }.uniq
    RUBY
    assert_equal [{}], headers
    assert_includes 15..70, kept.size
  end

  def test_the_page_lists_and_shows_profiles_to_the_authorized_alone
    File.write(scratch("secret.rbl"), "secret")
    shown, refused, missing = evaluate(<<~RUBY)
      #{APP}
      server = app(authorize: ADMIN)
      name = get(server, "/<script>?rblens=1")[1]["x-rblens-profile"].chomp(".rbl")
      File.symlink(File.expand_path("secret.rbl"), "kept/\#{name}x.rbl")
      urls = ["/", "/\#{name}.html", "/\#{name}.txt", "/\#{name}.rbl"]
      strays = ["/../secret.rbl", "/\#{name}x.rbl", "/\#{name}.svg", "/\\0.rbl", "/\\xFF".b, "/\#{name}\#{"x" * 500}.rbl"]
      [urls.map { |url| get(server, url, base: "/p") },
       urls.flat_map { |url| [get(server, url, "wrong", base: "/p"), get(RbLens::Page.new(dir: "kept"), url)] },
       strays.map { |url| get(server, url, base: "/p") }]
    RUBY
    assert_equal [[200], [[403, "Not authorized.\n"]], [404]],
                 [shown.map(&:first).uniq, refused.map { _1.values_at(0, 2) }.uniq, missing.map(&:first).uniq]
    [%r{<a href="/p/profiles[^"]+">GET /\*</a>.*<a href="/p/[^"]+\.html">}, %r{<title>request GET /\*}, /Object#alpha/,
     /RBL/]
      .zip(shown) do |pattern, answer|
      assert_match pattern, answer.last
    end
  end

  STATEMENTS = {
    %(SELECT "a".* FROM "a" WHERE "a"."id" = $1 LIMIT 20) => %(SELECT "a".* FROM "a" WHERE "a"."id" = $1 LIMIT ?),
    "SELECT * FROM `t2` WHERE n = 4111 AND m = 'it\\'s secret'" => "SELECT * FROM `t2` WHERE n = ? AND m = ...",
    %(SELECT * FROM a WHERE m = "secret") => "SELECT * FROM a WHERE m = ...",
    "SELECT 0xBEEF, 1.5e3, $a$secret$a$" => "SELECT ?, ?, ...",
    "/* app='secret' */ SELECT 1 FROM b" => "SELECT ? FROM b", "/* a /* b */ secret */ SELECT c" => " ...",
    "SELECT d WHERE e IN ($1, $2, $3) LIMIT $4" => "SELECT d WHERE e IN (?) LIMIT ?",
    "SELECT f WHERE g IN (#{(1..2000).to_a.join(", ")})" => "SELECT f WHERE g IN (? ...",
    "SELECT h WHERE i IN (7, -8) AND j = -9" => "SELECT h WHERE i IN (?) AND j = ?",
    "SELECT a-b/c /* secret */" => "SELECT a-b/c ...", "SELECT a -- secret" => "SELECT a ..."
  }.freeze

  def test_values_are_taken_out_of_sql
    assert_equal STATEMENTS.values.map { "sql: #{_1}" }.sort, evaluate(<<~RUBY)["spans"].keys.sort
      RbLens.profile do
        #{STATEMENTS.keys.inspect}.each do |sql|
          now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
          RbLens::Notifications.call("sql.active_record", now, now, 1, { sql: sql, type_casted_binds: ["secret"] })
        end
      end
    RUBY
  end
end
