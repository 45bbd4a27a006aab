# frozen_string_literal: true

require_relative "store"

# What the store's requests and jobs must look like, on any server and any Rails.
module RequestChecks
  include Store

  ADMIN = { "X-User" => "admin" }.freeze
  PAGES = %w[/plain/secret /secrets/secret?secret=1 /streamed /live /enqueue /faults/customers /faults/rows
             /faults/redis_pool /fixed/redis_pool].freeze
  SPANS = ["http: GET 127.0.0.1", "redis: SET 127.0.0.1", "redis: PIPELINE 127.0.0.1", "cache: write",
           'sql: SELECT "customers".* FROM "customers" WHERE (name = ...', "action: PagesController#secrets"].freeze

  def recording(name)
    [RbLensTest::RBLENS, "record", "-q", "-o", name, "--"]
  end

  def seconds_in(found, name)
    found["functions"].sum { |function| function["name"] == name ? function["total"] : 0 }
  end

  def spans(file, label, *filters)
    report(file, "--label", label, *filters)["spans"].transform_values { |span| span["count"] }
  end

  def test_requests_and_jobs_are_recorded_with_no_set_up
    store_env
    jobs = start_store_jobs(*recording("jobs.rbl"))
    server = start_store(*recording("all.rbl"))
    drive(PAGES * 3, clients: 2)
    drive(%w[/faults/database_pool] * 16, clients: 8)
    assert_equal(%w[500 404], %w[/broken /secret-page].map { |path| get(path).code })
    await_log("sidekiq", /(?:.*?: (?:done|fail)$){9}/m)
    [server, jobs].map { |pid| Thread.new { stop_server(pid) } }.each(&:join)
    assert_requests("all.rbl")
    assert_spans("all.rbl")
    assert_jobs("jobs.rbl")
    %w[all.rbl jobs.rbl].each { |name| assert_empty contents(scratch(name)).scan(%r{secret[-=].{20}|/secret.{20}}mn) }
    refute_match(/rblens:/, log("puma") + log("sidekiq"))
  end

  def test_a_profile_covers_all_of_its_request_and_no_other
    server = start_store(*recording("all.rbl"), "STORE_RBLENS" => "requests", workers: 1)
    drive(%w[/plain /live])
    others = Thread.new { drive(%w[/faults/customers] * 10, clients: 2) }
    found = asked("/plain", "X-Session-Delay" => "0.3")
    others.join
    assert_operator seconds_in(found, "SlowSession#load_user"), :>, 0.2 unless fibers?
    assert_equal([1], found["spans"].filter_map { |name, span| span["count"] if name.match?(/"(orders|customers)"/) })
    assert_operator seconds_in(asked("/plain", "X-Session-Delay" => "0.3"), "SlowSession#load_user"), :>, 0.2
    assert_operator seconds_in(asked("/streamed"), "PagesController#slow_row"), :>, 0.2
    assert_operator seconds_in(asked("/live"), "LiveController#live_row"), :>, 0.2
    assert_nil get("/plain?rblens=1", "X-User" => "visitor")["x-rblens-profile"]
    stop_server(server)
    assert_equal 4, kept.size
    assert_equal({ "PagesController#plain" => 4, "PagesController#streamed" => 1, "LiveController#show" => 2,
                   "FaultsController#customers" => 10 }, counts("route", "all.rbl"))
  end

  private

  # A fiber's wait counts only while no other fiber of its thread runs.
  def fibers?
    store_env["STORE_ISOLATION"] == "fiber"
  end

  def asked(path, headers = {})
    file = scratch("kept", get("#{path}?rblens=1", ADMIN.merge(headers)).fetch("x-rblens-profile"))
    wait_until("the profile of #{path}") { File.exist?(file) }
    report(file)
  end

  def assert_requests(file)
    thrice = [*%w[plain secrets streamed enqueue].map { "PagesController##{_1}" }, "LiveController#show",
              *%w[customers rows redis_pool].map { "FaultsController##{_1}" }, "FixedController#redis_pool"]
    assert_equal({ "FaultsController#database_pool" => 16, "PagesController#broken" => 1, "GET /**" => 1,
                   **thrice.to_h { [_1, 3] } }, counts("route", file))
    { "PagesController#streamed" => "PagesController#slow_row", "LiveController#show" => "LiveController#live_row" }
      .transform_keys { |route| report(file, "--label", "route=#{route}") }
      .each { |found, name| timing { assert_operator seconds_in(found, name), :>, 0.7, name } }
  end

  def assert_spans(file)
    assert_empty SPANS - spans(file, "route=PagesController#secrets").keys
    assert_equal [300], spans(file, "association=Order#customer").values
    assert_equal 3000, spans(file, "route=FaultsController#rows")["view: shared/_row.html.erb"]
    assert_equal ["pool: NarrowRecord", "pool: RedisClient"], spans(file, "size=1").keys.sort
    assert_empty spans(file, "route=FixedController#redis_pool").keys.grep(/pool: /)
  end

  def assert_jobs(file)
    assert_equal({ "NamesJob" => 3, "CountsJob" => 3, "BrokenJob" => 3 }, counts("job", file))
    assert_equal 300, spans(file, "job=CountsJob")['sql: SELECT COUNT(*) FROM "items" WHERE (order_id = ?)']
    assert_empty report(file)["spans"].keys.grep(/pool: Integer|redis: BRPOP/)
  end
end
