# frozen_string_literal: true

require "zlib"
require_relative "fleet_helper"
require_relative "receiver"
require_relative "../support/peers"

# What the gem and the agent do with a receiver that is healthy, down, slow or refusing.
module PushChecks
  include FleetHelper
  include Peers

  # The program reports its longest sleep.
  APP = <<~RUBY
    trap("TERM") { warn "longest: \#{$longest}"; exit }
    loop { alpha(0.01); beta(0.01); start = Time.now; sleep 0.02; $longest = [$longest || 0, Time.now - start].max }
  RUBY

  def setup
    @receiver = Receiver.new
  end

  def teardown
    super
    @receiver.close
  end

  def unsent
    Dir.children(scratch("ring/unsent"))
  end

  def await_accepted(count)
    wait_until("#{count} requests") { @receiver.accepted.size >= count }
  end

  def body_files(requests, &unpack)
    requests.each_with_index.map do |request, index|
      scratch("body#{index}").tap { |path| File.binwrite(path, unpack ? yield(request.body) : request.body) }
    end
  end

  # Once the receiver has recovered, it must get all that was recorded, and nothing twice.
  def assert_all_arrives(pid)
    @receiver.rule = nil
    wait_until("the backlog to go") { @receiver.accepted.any? && unsent.size <= 2 }
    stop(pid)
    assert_empty unsent
    assert_in_delta total(report("ring"), "alpha"), total(report(*body_files(@receiver.accepted)), "alpha"), 1e-6
  end

  def test_pyroscope_gets_pprof_with_tags_and_credentials
    @receiver.open
    pid = start(@receiver.url, env: { "RBLENS_PUSH_USER" => "me", "RBLENS_PUSH_PASSWORD" => "secret",
                                      "RBLENS_PUSH_HEADERS" => "X-Scope-OrgID=team" })
    await_accepted(4)
    assert_all_arrives pid
    request = @receiver.accepted.last
    assert_equal ["/ingest", "pprof", "Basic #{["me:secret"].pack("m0")}", "team"],
                 [request.path, request.query["format"], *request.headers.values_at("authorization", "x-scope-orgid")]
    assert_match(/\Ashop_1\{host=[\w.-]+,the_region=eu_west\}\z/, request.query["name"])
    assert_in_delta Time.now.to_i, request.query["from"].to_i, 30
    raw = run!(tool("go"), "tool", "pprof", "-raw", *body_files(@receiver.accepted)).out
    assert_match(%r{wall/nanoseconds.*state:\[running\].*Object#alpha}m, raw)
    refute_match(/thread:|pid:/, raw)
  end

  def test_a_collector_gets_otlp
    pid = start("#{@receiver.open.url}/v1development/profiles/", env: { "RBLENS_PUSH_TOKEN" => "key" })
    await_accepted(4)
    stop(pid)
    request = @receiver.accepted.last
    assert_equal ["/v1development/profiles", "Bearer key", "application/x-protobuf", "gzip"],
                 [request.path, *request.headers.values_at("authorization", "content-type", "content-encoding")]
    resources = read_otlp(*body_files(@receiver.accepted) { |body| Zlib.gunzip(body) })
    assert_equal ["shop,1", "eu west", Socket.gethostname],
                 resources.last["resource"].values_at("service.name", "the-region", "host.name")
    sent = resources.flat_map { _1["samples"] }.select { _1["stack"].include?("Object#alpha") }.sum { _1["value"] }
    assert_in_delta total(report("ring"), "alpha"), sent / 1e9, 1e-6
    assert_includes resources.flat_map { _1["cpu"] }.flat_map { _1["stack"] }, "Object#alpha"
  end

  def test_a_receiver_that_is_down_gets_the_backlog_later
    pid = start(@receiver.url)
    wait_until("a backlog") { segments.size >= 8 }
    @receiver.open
    assert_all_arrives pid
    assert_equal 1, File.read(scratch("log")).scan("cannot push to").size
  end

  def test_the_spool_keeps_to_its_cap
    pid = start(@receiver.url, max_size: "20KB")
    wait_until("a backlog") { segments.size >= 4 }
    sizes = Array.new(15) { sleep(0.1) && [size_of, segments.size] }.transpose.map(&:max)
    assert_operator sizes.first, :<, 20_000
    assert_operator sizes.last, :<=, 6
    @receiver.open
    wait_until("word of the loss") { File.read(scratch("log")).match?(/[1-9]\d* were pruned/) }
    stop(pid)
  end

  def test_a_slow_receiver_does_not_delay_the_app
    @receiver.open.rule = ->(_) { sleep(2) && 500 }
    pid = start(@receiver.url)
    wait_until("a slow answer") { @receiver.requests.any? }
    assert_all_arrives pid
    stop(@app) if @app
    timing { assert_operator File.read(scratch("log"))[/longest: (.*)/, 1].to_f, :<, 0.5 }
  end

  def test_429_and_500_are_tried_again_no_sooner_than_they_ask
    answers = [[429, "Retry-After: 2"], [500], [500]]
    @receiver.open.rule = ->(_) { answers.shift }
    pid = start(@receiver.url)
    await_accepted(1)
    assert_all_arrives pid
    gaps = @receiver.requests.first(4).each_cons(2).map { |before, after| after.time - before.time }
    timing { gaps.zip([2, 0.5, 1]) { |gap, least| assert_operator gap, :>=, least } }
  end

  def test_413_has_a_profile_sent_in_parts
    @receiver.open.rule = ->(request) { 413 if Zlib.gunzip(request.body).scan(/Object#alpha|Object#beta/).size > 1 }
    pid = start(@receiver.url)
    await_accepted(8)
    assert_includes @receiver.requests.map(&:status), 413
    assert_all_arrives pid
  end

  [413, 500, 403].each do |status|
    define_method("test_a_segment_that_always_gets_#{status}_does_not_block_the_others") do
      first = nil
      @receiver.open.rule = ->(request) { status if first_segment?(request, first ||= request) }
      pid = start(@receiver.url)
      await_accepted(10)
      stop(pid)
      assert_operator @receiver.requests.count { _1.status == status }, :>=, 2
    end
  end

  # The parts of a split segment start a millisecond apart.
  def first_segment?(request, first)
    [request, first].map { PyroscopeRules.milliseconds(_1) }.inject(:-).abs < 100
  end

  def test_a_segment_that_was_refused_for_long_still_arrives
    first = nil
    @receiver.open.rule = ->(request) { 500 if first_segment?(request, first ||= request) }
    pid = start(@receiver.url)
    wait_until("three refusals") { @receiver.requests.count { _1.status == 500 } >= 3 }
    @receiver.rule = nil
    wait_until("the refused segment") { @receiver.accepted.any? { _1.body == first.body } }
    assert_all_arrives pid
  end

  def test_a_certificate_is_checked
    @receiver.close
    identity = Receiver.identity
    @receiver = Receiver.new(identity).open
    pid = start(@receiver.url)
    wait_until("a refusal") { File.read(scratch("log")).match?(/cannot push.*certificate/) }
    stop(pid)
    assert_empty @receiver.requests
    File.write(scratch("trusted.pem"), identity.first.to_pem)
    assert_all_arrives start(@receiver.url, env: { "SSL_CERT_FILE" => scratch("trusted.pem") })
  end
end

# What they make of the body of a response.
module ResponseChecks
  def test_a_collector_is_sent_again_only_what_its_specification_allows
    answers = [[500, { body: "\x08\x0D\x12\x05full\e" }], nil, [200, { body: "\x0A\x07\x08\x02\x12\x03old" }], [503]]
    @receiver.open.rule = ->(_) { answers.shift }
    pid = start("#{@receiver.url}/v1development/profiles")
    wait_until("the retry") { @receiver.requests.size > 4 && times_sent(3) == 2 }
    stop(pid)
    assert_equal([1, 1, 1, 2], (0..3).map { times_sent(_1) })
    assert_match(/answered 500: full\\x1B.*rejected 2 of the profiles: old/im, File.read(scratch("log")))
  end

  def times_sent(index)
    @receiver.requests.map(&:body).count(@receiver.requests[index].body)
  end

  def test_422_is_tried_again_unless_its_message_blames_the_profile
    answers = ["unavailable: no ingester is ready", "invalid_argument: profile is outside of ingestion window"]
    @receiver.open.rule = ->(_) { PyroscopeRules.error(422, answers.shift) if answers.size == 2 }
    pid = start(@receiver.url)
    await_accepted(1)
    assert_all_arrives pid
    @receiver.rule = ->(_) { PyroscopeRules.error(422, answers.shift) if answers.any? }
    pid = start(@receiver.url)
    wait_until("the count") { File.read(scratch("log")).include?("1 were refused") }
    stop(pid)
    assert_empty unsent
    assert_match(/422: unavailable: no ingester is ready\. .*not sent again.*ingestion window\. /m,
                 File.read(scratch("log")))
  end

  def test_a_long_response_is_not_read_to_its_end
    answers = [[503, { body: "busy " * 2_000_000 }]]
    @receiver.open.rule = ->(_) { answers.shift }
    pid = start(@receiver.url)
    await_accepted(1)
    assert_all_arrives pid
    assert_operator File.read(scratch("log"))[/.*503: busy.*/].size, :<, 800
  end
end

class GemPushTest < RbLensTest
  include PushChecks
  include ResponseChecks

  def start(url, env: {}, max_size: "10MB", more: "")
    options = "dir: 'ring', rotate_every: 0.2, max_size: '#{max_size}', service: 'shop,1', " \
              "tags: { 'the-region' => 'eu west' }"
    background(RbConfig.ruby, "-I", LIB, "-rrblens",
               program("RbLens.continuous(push: '#{url}', #{options})\n#{more}\n#{APP}"), env: env)
  end

  def test_a_request_is_pushed_under_the_name_that_a_later_segment_gives_it
    @receiver.open
    evaluate(<<~RUBY)
      RbLens.continuous(dir: "ring", rotate_every: 0.3, push: #{@receiver.url.dump})
      native = RbLens.const_get(:Native)
      token = native.begin_request(false, "GET", "secret-id")
      sleep 1.2
      native.end_request(token, "Orders#index", "200")
      500.times { sleep 0.01 if Dir["ring/unsent/*"].size > 1 }
    RUBY
    routes = report(*body_files(@receiver.accepted))["labels"]["route"].keys
    timing { assert_equal ["Orders#index"], routes }
    @receiver.accepted.each { |request| refute_includes Zlib.gunzip(request.body), "secret-id" }
  end

  # Each label set is a sample of its own, and the long values fill the burst twice, as a late sampler misses some.
  MANY_LABELS = <<~'RUBY'
    RbLens.continuous(dir: "ring", push: URL, interval: 0.0001, rotate_every: 60)
    COUNT.times { |n| RbLens.label(n: "#{n}#{"x" * 1900}") { alpha(0.0003) } }
  RUBY

  def push_many_labels(count)
    run_gem("URL = #{@receiver.open.url.dump}; COUNT = #{count}\n#{MANY_LABELS}")
    pid = start(@receiver.url)
    await_accepted(3)
    assert_all_arrives pid
  end

  def test_a_large_segment_is_sent_in_parts_within_the_default_burst
    push_many_labels(3000)
    assert_operator @receiver.accepted.sum { Zlib.gunzip(_1.body).size }, :>, @receiver.pyroscope.burst
    assert_equal [200], @receiver.requests.map(&:status).uniq
  end

  def test_a_segment_above_a_lower_burst_is_sent_in_smaller_parts
    @receiver.pyroscope.burst = 150_000
    push_many_labels(200)
    assert_includes @receiver.requests.map(&:status), 429
  end

  def test_segments_that_began_in_the_same_millisecond_all_arrive
    run_gem("RbLens.continuous(dir: 'first'); alpha(0.1)")
    FileUtils.mkdir_p(scratch("ring/unsent"))
    [1, 2, 3].each do |writer|
      name = File.basename(segments("first").first).sub(/\d+\.rbl\z/, "#{writer}.rbl")
      FileUtils.cp(segments("first").first, scratch("ring/#{name}"))
      FileUtils.touch(scratch("ring/unsent/#{name}.ready"))
    end
    pid = start(@receiver.open.url)
    wait_until("the backlog to go") { @receiver.requests.size >= 4 }
    stop(pid)
    assert_equal ["1", "2", "3", nil], @receiver.accepted.map { _1.query["name"][/rblens_pid=(\d+)/, 1] }.uniq
    assert_empty @receiver.requests.select(&:dropped)
  end

  def test_a_forked_worker_pushes_when_its_parent_has_gone
    parent = start(@receiver.open.url, more: "fork { Process.daemon(true, true); gamma(0.5) }; Process.wait; exit")
    Process.wait(parent)
    wait_until("the worker's profile") do
      @receiver.accepted.any? && unsent.size <= 1 && parts(report(*body_files(@receiver.accepted))).include?("gamma")
    end
  end
end

class AgentPushTest < RbLensTest
  include PushChecks
  include ResponseChecks

  def start(url, env: {}, max_size: "10MB")
    skip "the agent needs Linux" unless RUBY_PLATFORM.include?("linux")
    @app ||= background(RbConfig.ruby, program(APP))
    background(RBLENS, "agent", "--parent", @app.to_s, "--dir", "ring", "--rotate-every", "200ms",
               "--max-size", max_size,
               "--push", url, "--service", "shop,1", "--tag", "the-region=eu west", env: env)
  end
end
