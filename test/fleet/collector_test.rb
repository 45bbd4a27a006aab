# frozen_string_literal: true

require "socket"
require "zlib"
require_relative "fleet_helper"
require_relative "receiver"
require_relative "../support/peers"

# Pushes to a real OpenTelemetry collector, which decodes each request and sends it on to a receiver of ours.
class CollectorTest < RbLensTest
  include FleetHelper
  include Peers

  COLLECTOR = File.join(TOOLS, "tools/collector")
  APP = 'trap("TERM") { exit }; loop { alpha(0.01); sleep 0.01 }'

  def setup
    skip "it needs the collector that `tools/setup verify` builds" unless File.executable?(COLLECTOR)
    @receiver = Receiver.new.open
    @port = TCPServer.open("127.0.0.1", 0) { |server| server.addr[1] }
    @url = "http://127.0.0.1:#{@port}/v1development/profiles/"
  end

  def teardown
    super
    @receiver&.close
  end

  def test_every_segment_from_the_gem_arrives_through_a_restart
    assert_all_arrives_through_a_restart { start_gem }
  end

  def test_every_segment_from_the_agent_arrives_through_a_restart
    app = background(RbConfig.ruby, program(APP))
    assert_all_arrives_through_a_restart do
      background(RBLENS, "agent", "--parent", app.to_s, "--dir", "ring", "--rotate-every", "200ms", "--push", @url)
    end
  end

  def test_a_collector_without_profiles_is_told_what_it_needs
    start_collector("traces")
    start_gem
    wait_until("the hint") { File.read(scratch("log")).match?(/404.*0\.148.*service\.profilesSupport.*pipeline/) }
    assert_empty @receiver.requests
  end

  private

  def start_gem
    background(RbConfig.ruby, "-I", LIB, "-rrblens",
               program("RbLens.continuous(dir: 'ring', rotate_every: 0.2, push: '#{@url}')\n#{APP}"))
  end

  # Without a queue it answers only once it has passed a request on, so a restart loses nothing in it.
  def start_collector(pipeline = "profiles")
    config = { receivers: { otlp: { protocols: { http: { endpoint: "127.0.0.1:#{@port}" } } } },
               exporters: { otlp_http: { endpoint: @receiver.url, sending_queue: { enabled: false } } },
               service: { telemetry: { metrics: { level: "none" } },
                          pipelines: { pipeline => { receivers: ["otlp"], exporters: ["otlp_http"] } } } }
    File.write(scratch("config.yaml"), JSON.generate(config))
    File.write(scratch("collector.log"), "")
    gate = "--feature-gates=service.profilesSupport" if pipeline == "profiles"
    background(COLLECTOR, "--config", "file:config.yaml", *gate, log: "collector.log").tap do
      wait_until("the collector") { File.read(scratch("collector.log")).include?("Everything is ready") }
    end
  end

  def assert_all_arrives_through_a_restart
    collector = start_collector
    pid = yield
    wait_until("three segments") { @receiver.accepted.size >= 3 }
    stop(collector)
    wait_until("a failure") { File.read(scratch("log")).include?("cannot push") }
    start_collector
    wait_until("a success") { File.read(scratch("log")).include?("being pushed; 0 were refused") }
    wait_until("the backlog to go") { Dir.children(scratch("ring/unsent")).size <= 2 }
    stop(pid)
    assert_empty Dir.children(scratch("ring/unsent"))
    assert_totals_equal_the_recordings
  end

  def assert_totals_equal_the_recordings
    bodies = @receiver.accepted.map.with_index do |request, index|
      scratch("body#{index}").tap { |path| File.binwrite(path, Zlib.gunzip(request.body)) }
    end
    resources = read_otlp(*bodies)
    wall, cpu = %w[samples cpu].map do |key|
      resources.flat_map { _1[key] }.select { _1["stack"].include?("Object#alpha") }.sum { _1["value"] } / 1e9
    end
    assert_in_delta total(report("ring"), "alpha"), wall, 1e-6
    assert_operator cpu, :>, wall / 10
  end
end
