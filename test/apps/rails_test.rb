# frozen_string_literal: true

require "net/http"
require_relative "servers"

# A Rails app in a real Puma cluster.
class RailsTest < RbLensTest
  include Servers

  def start_puma(*wrapper, **env)
    @port = free_port
    env = app_env("WORK" => WORK, "RAILS_ENV" => "production", "DATABASE_URL" => "sqlite3:shop.db", **env)
    serve("puma", *wrapper, *gem_command("puma", "-w", "2", "--preload", "-t", "4", "-b", "tcp://127.0.0.1:#{@port}",
                                         File.join(__dir__, "shop.ru")), env: env)
    await_log("puma", /booted.*booted/m)
  end

  def get(path, key = "open")
    Net::HTTP.start("127.0.0.1", @port, nil) { |http| http.get(path, "X-Key" => key) }
  end

  def profile_of(response)
    report("kept/#{response["x-rblens-profile"]}")
  end

  def test_a_request_on_demand_has_its_route_and_spans_without_values
    start_puma
    response = get("/orders?rblens=1")
    found = profile_of(response)
    assert_match(/\A0 orders from #{pids(found).first}\z/, response.body)
    assert_match(/asked-request-OrdersController-index/, response["x-rblens-profile"])
    assert_equal %w[alpha], parts(report(kept.first, "--label", "route=OrdersController#index"))
    spans = found["spans"].keys
    assert_empty ["action: OrdersController#index", "view: inline template", "cache: read, miss", "cache: write",
                  %(sql: SELECT "orders".* FROM "orders" WHERE "orders"."email" = ?),
                  'sql: SELECT "orders".* FROM "orders" WHERE (email = ...'] - spans, spans.join("\n")
    refute_match(/secret/, JSON.generate(found))
    assert_empty names(found).grep(/RbLens/)
  end

  def test_nothing_of_a_routed_path_is_kept
    start_puma
    name = get("/people/alice?rblens=1")["x-rblens-profile"]
    assert_equal "request OrdersController#index", report("kept/#{name}")["command"]
    get("/nowhere/alice?rblens=1")
    assert_equal 2, kept.size
    kept.each { |path| refute_match(/alice/, path + JSON.generate(report(path))) }
  end

  def test_values_are_shown_on_request_also_under_rblens_record
    start_puma(RBLENS, "record", "-q", "-o", "all.rbl", "--", "SQL_VALUES" => "1")
    assert_match(/bound@secret.*inline@secret/m, profile_of(get("/orders?rblens=1"))["spans"].keys.sort.join)
  end

  def test_under_load_the_slow_and_the_asked_for_are_kept
    start_puma
    paths = ["/orders/slow", "/orders/broken?rblens=1", *["/orders"] * 12]
    assert_equal(["200", "500", *["200"] * 12], paths.map { |path| Thread.new { get(path) } }.map { _1.value.code })
    slow = wait_until("the slow profile") { kept.grep(/slow-request-OrdersController-slow/).first }
    assert_includes parts(report(slow, "--label", "route=OrdersController#slow")), "beta"
    assert_includes parts(report(kept.grep(/asked-request-OrdersController-broken/).first)), "gamma"
    count = kept.size
    5.times { get("/orders") }
    assert_equal count, kept.size
    refute_match(/rblens:/, log("puma"))
  end

  def test_a_request_that_raises_has_its_header_and_its_error_on_the_page
    start_puma
    assert_match(/OrdersController-broken/, get("/orders/broken?rblens=1")["x-rblens-profile"])
    assert_match(/>OrdersController#broken<.*>500 RuntimeError</, get("/rblens/profiles?rblens=1").body)
    assert_equal 1, kept.size
  end

  def test_the_page_opens_the_viewer_and_unauthorized_users_get_nothing
    start_puma
    assert_equal [nil, []], [get("/orders?rblens=1", "wrong")["x-rblens-profile"], kept]
    get("/orders?rblens=1")
    link = get("/rblens").body[/href="([^"]+\.html)"/, 1]
    assert_equal(%w[403 403 403], ["/rblens", link, link.sub(".html", ".rbl")].map { |path| get(path, "wrong").code })
    assert_equal "404", get("/rblens/..%2Fshop.db").code
    viewer = get(link)
    refute_match(/script-src/, viewer["content-security-policy"])
    assert_equal rblens!("export", kept.first, "--format", "html").out.b,
                 viewer.body.b.sub(%r{<style[^>]*>#back.*?</a>}n, "")
  end
end
