# frozen_string_literal: true

# What leaving a profiler on at 10 ms costs a Rails app on Puma, under YJIT and at full load. Each server has one core,
# which its profiler's threads share. In each round new servers warm up, and then take short turns.
require_relative "bench"
require_relative "orders_app"
require "puma"
require "puma/server"
require "socket"

ROUNDS = Integer(ENV.fetch("ROUNDS", "6"))
TURNS = 10
TURN = 0.2 # seconds
WARM_UP = 500 # requests
CLIENTS = 6
THREADS = 3

def start_datadog
  receiver = TCPServer.new("127.0.0.1", 0)
  ENV.update("DD_PROFILING_ENABLED" => "1", "DD_TRACE_AGENT_URL" => "http://127.0.0.1:#{receiver.addr[1]}",
             "DD_TRACE_ENABLED" => "0", "DD_INSTRUMENTATION_TELEMETRY_ENABLED" => "0", "DD_TRACE_STARTUP_LOGS" => "0",
             "DD_REMOTE_CONFIGURATION_ENABLED" => "0", "DD_CRASHTRACKING_ENABLED" => "0")
  Thread.new { loop { receiver.accept.tap { _1.write("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n") }.close } }
  require "datadog/profiling/preload"
  Datadog::Profiling.wait_until_running
end

STARTS = {
  "none" => -> {},
  "rblens" => lambda do
    RbLens.configure(keep_if_slower_than: 60, dir: "#{ROOT}/kept")
    RbLens.continuous(dir: "#{ROOT}/continuous")
  end,
  "stackprof" => -> { StackProf.start(mode: :wall, raw: true, interval: 10_000) },
  "vernier" => -> { Vernier.start_profile(interval: 10_000) },
  "datadog" => -> { start_datadog }
}.slice("none", "rblens", *Bench.peers, *Gem::Specification.find_all_by_name("datadog").map(&:name)).freeze

def pin(core)
  system("taskset", "-acp", core.to_s, Process.pid.to_s, out: File::NULL, exception: true)
end

# A stopped server, and its clients' connections.
class Server
  def initialize(start)
    listener = TCPServer.new("127.0.0.1", 0)
    @pid = fork { serve(listener, start) }
    @sockets = Array.new(CLIENTS) { TCPSocket.new("127.0.0.1", listener.addr[1]) }
    listener.close
    done = 0
    drive { (done += 1) < WARM_UP }
  end

  # The seconds that the turn took, and each request's.
  def turn
    Process.kill("CONT", @pid)
    started = Bench.wall
    latencies = drive { Bench.wall < started + TURN }
    [Bench.wall - started, latencies]
  end

  def close
    Process.kill("KILL", @pid)
    Process.wait(@pid)
    @sockets.each(&:close)
  end

  private

  def serve(listener, start)
    pin(0)
    start.call
    puma = Puma::Server.new(OrdersApp, nil, min_threads: THREADS, max_threads: THREADS, max_keep_alive: 1 << 30)
    puma.binder.inherit_tcp_listener("127.0.0.1", listener.addr[1], listener)
    puma.run.join
  end

  def drive
    clients = @sockets.map do |socket|
      Thread.new { [].tap { |times| times << Bench.timed { get(socket) } while yield } }
    end
    clients.flat_map(&:value).tap { Process.kill("STOP", @pid) }
  end

  def get(socket)
    socket.write("GET /orders HTTP/1.1\r\nHost: localhost\r\n\r\n")
    head = socket.gets("\r\n\r\n")
    raise "the app answered #{head.inspect}" unless head&.start_with?("HTTP/1.1 200")

    socket.read(Integer(head[/^content-length: (\d+)/i, 1]))
  end
end

def summary(turns)
  latencies = turns.flat_map(&:last).sort
  { rate: latencies.size / turns.sum(&:first), p99: latencies[latencies.size * 99 / 100] }
end

def round(random)
  servers = STARTS.to_a.shuffle(random: random).to_h.transform_values { |start| Server.new(start) }
  turns = Array.new(TURNS) { servers.to_a.shuffle(random: random).to_h.transform_values(&:turn) }
  servers.keys.to_h { |name| [name, summary(turns.map { _1[name] })] }
ensure
  servers&.each_value(&:close)
end

def percent(rounds, measure, above, below)
  pairs = rounds.map { |all| all.values_at(above, below).map { _1[measure] } }
  Bench::Estimate.ratio(pairs).map { |ratio| 100 * (ratio - 1) }
end

pin(1)
random = Random.new(1)
cost = ->(rounds) { percent(rounds, :rate, "none", "rblens") }
rounds = Bench::Estimate.until_decided(1, cost, least: ROUNDS, most: 3 * ROUNDS) { round(random) }
report = IO.popen([Bench::BINARY, "report", "--json", "#{ROOT}/continuous"], err: File::NULL, &:read)
spans = JSON.parse(report).fetch("spans")
abort "rblens recorded no queries or views." unless %w[sql view].all? { |kind| spans.keys.any?(/\A#{kind}: /) }
rows = STARTS.keys.map do |name|
  own = [Bench::Estimate.of(rounds.map { _1[name][:rate] }), Bench::Estimate.of(rounds.map { _1[name][:p99] * 1e3 })]
  [name, *own, *([percent(rounds, :rate, "none", name), percent(rounds, :p99, name, "none")] unless name == "none")]
end
Bench.table("Rails on Puma at full load, in #{rounds.size} rounds. Target for rblens, #{cost[rounds].verdict(1)}",
            ["profiler", "requests a second", "p99, ms", "% more time for a request", "% higher p99"], rows)
FileUtils.remove_entry(ROOT)
