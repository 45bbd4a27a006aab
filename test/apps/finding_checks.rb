# frozen_string_literal: true

require_relative "store"

# Each fault of a real Rails app is the first finding, at its line, and its fixed twin has none of those findings.
module FindingChecks
  include Store

  PATHS = %w[faults fixed].product(FAULTS.keys).map { |version, fault| "/#{version}/#{fault}" }.freeze
  NAMED = FAULTS.values.uniq.freeze

  def time_limit
    180
  end

  # Yields each path for its findings. A wait for a CPU is the test machine's.
  def assert_findings
    PATHS.each do |path|
      found = yield(path).reject { |finding| finding["kind"] == "cpu_starved" }
      fault = File.basename(path)
      message = "#{path}: #{found.map { _1["text"] }.join("\n")}"
      timing do
        if path.start_with?("/fixed")
          assert_equal [], found.map { _1["kind"] } & NAMED, message
        else
          assert_equal [FAULTS[fault], *guilty(fault)], found.first&.values_at("kind", "file", "line"), message
        end
      end
    end
  end

  def route(path)
    _, version, action = path.split("/")
    "#{version.capitalize}Controller##{action}"
  end

  def one_request(path)
    others = Thread.new { drive([path] * 200, clients: 10) }.tap { sleep 0.1 } if path.include?("database_pool")
    name = get("#{path}?rblens=1", "X-User" => "admin")["x-rblens-profile"]
    others&.join
    report(scratch("kept", name))["findings"]
  end

  def test_in_a_single_request
    start_store("STORE_RBLENS" => "requests", workers: 1)
    drive(PATHS * 2)
    assert_findings { |path| one_request(path) }
  end

  def test_in_ten_requests_from_a_script
    run!(RUBY, File.join(APP, "script.rb"), *PATHS, env: store_env)
    assert_findings { |path| report("#{path[1..].tr("/", "-")}.rbl")["findings"] }
  end

  def test_in_mixed_traffic_with_no_set_up
    pid = start_store(RbLensTest::RBLENS, "record", "-q", "-o", "all.rbl", "--")
    drive((PATHS * 8).shuffle(random: Random.new(1)), clients: 2)
    PATHS.grep(/database_pool/).each { |path| drive([path] * 100, clients: 10) }
    stop_server(pid)
    assert_findings { |path| report("all.rbl", "--label", "route=#{route(path)}")["findings"] }
  end

  def test_a_continuous_profile_has_a_routes_percentiles_and_its_slow_line
    pid = start_store("STORE_RBLENS" => "continuous")
    drive(["/fixed/rare_wait"] * 400) # so that compiling falls in another route
    drive(["/faults/rare_wait"] * 300)
    stop_server(pid)
    found = report("ring", "--by", "route")
    group = found["groups"].first
    own = own_times("/faults/rare_wait").sort
    assert_equal ["FaultsController#rare_wait", 300], group.values_at("name", "count")
    timing do
      # The app's clock is inside the server's call of it, so it is short by a fixed time.
      { "p50" => 149, "p95" => 284, "p99" => 296, "max" => 299 }.each do |key, rank|
        assert_in_delta own[rank], group[key], [0.05 * own[rank], 0.0003].max, key
      end
      assert_equal ["tail_latency", *guilty("rare_wait")], found["findings"].first.values_at("kind", "file", "line")
    end
  end
end
