# frozen_string_literal: true

# What the integrations cost a request and a job. The requests go to a real Rails app, without a server.
require_relative "turns"
require "rails"
require "action_controller/railtie"

ENV["RAILS_ENV"] = "production"
KEPT = Dir.mktmpdir
Bench.peers

# Its one action computes for as long as it is told to.
class Shop < Rails::Application
  config.eager_load = false
  config.secret_key_base = "x" * 64
  config.hosts.clear
  config.logger = Logger.new(nil)
  routes.append { get "/:turns" => "orders#show" }
end
Shop.initialize!

# See Shop.
class OrdersController < ActionController::Base
  def show
    render plain: Integer(params[:turns]).times.sum { |turn| turn & 3 }
  end
end

# The middleware hooks Rails as it is made, so that happens only in a turn's own process.
WRAPPERS = { "none" => ->(app) { app }, "loaded" => ->(app) { RbLens::Rack.new(app, authorize: ->(_) { false }) },
             "catching" => ->(app) { RbLens::Rack.new(app, keep_if_slower_than: 60, dir: KEPT) } }.freeze

def serve(app, env, count)
  count.times { app.call(env.dup).last.then { |body| body.close if body.respond_to?(:close) } }
end

# A turn has a process of its own, so that the sampler of one is not there in the next.
def turn(name, app, env, count)
  Bench.isolated do
    Bench.park_threads(10)
    wrapped = WRAPPERS.fetch(name).call(app)
    serve(wrapped, env, count / 5)
    Bench.timed(:cpu) { serve(wrapped, env, count) } / count
  end
end

# Without a router, a request is named after its path, and one with an id has to be masked.
EMPTY = %w[/ /orders/12/edit].to_h { |path| [path, [->(_) { [200, {}, []] }, 10_000]] }.freeze
RAILS = { "/0" => [Shop, 300], "/200000" => [Shop, 20] }.freeze

def round
  EMPTY.merge(RAILS).to_h do |path, (app, count)|
    env = Rack::MockRequest.env_for(path)
    serve(app, env, 20)
    [path, WRAPPERS.keys.shuffle.to_h { |name| [name, turn(name, app, env, count)] }]
  end
end

def added(rounds, name = "catching")
  Bench::Estimate.bootstrap(rounds) do |sample|
    [name, "none"].map { |key| Bench::Estimate.median(sample.map { _1[key] }) }.inject(:-) * 1e6
  end
end

if ARGV == ["round"]
  puts JSON.generate(round)
  FileUtils.remove_entry(KEPT)
  exit
end

# Each round is a new Ruby. Forks of one share its heap and addresses, whose effect the intervals would then leave out.
all = Bench::Estimate.until_decided(5, ->(some) { added(some.map { _1["/"] }) }, least: 15, most: 30) do
  JSON.parse(IO.popen([RbConfig.ruby, __FILE__, "round"], &:read))
end
rows = EMPTY.keys.map do |path|
  rounds = all.map { _1[path] }
  [path, added(rounds, "loaded"), added(rounds), added(rounds).verdict(5)]
end
Bench.table("CPU time added to an empty request, beside 10 idle threads, in microseconds",
            %w[path loaded catching target], rows)

rows = RAILS.keys.map do |path|
  rounds = all.map { _1[path] }
  above = %w[loaded catching].map { |name| Turns.percent_above(rounds, name, "none") }
  [Bench::Estimate.of(rounds.map { _1["none"] * 1e3 }), *above]
end
Bench.table("A Rails request, by the process's CPU clock", ["ms", "loaded, % added", "catching, % added"], rows)
costs = Array.new(Turns::RUNS) { Turns.own_cost(10, interval: 0.01) { Bench.spin(2) } }
Bench.table("Sampling at 10 ms, by rblens's own clock", ["%"], [[Bench::Estimate.of(costs)]])

rows = [0, 10].product(["rblens", *Bench.peers]).map do |idle, name|
  runs = Array.new(Turns::RUNS) do
    Bench.isolated do
      Bench.park_threads(idle)
      Array.new(201) { Bench.timed { Bench::PROFILERS.fetch(name).call(0.001) { nil } } }.drop(1).sum * 1e3 / 200
    end
  end
  [idle, name, Bench::Estimate.of(runs)]
end
Bench.table("A start and its stop", ["idle threads", "profiler", "ms"], rows)

KEEPING = { "one in 1" => { one_in: 1 }, "all slow" => { keep_if_slower_than: 0 },
            "none slow" => { keep_if_slower_than: 60 } }.freeze
rows = KEEPING.map do |title, settings|
  sizes = Bench.isolated do
    settings = RbLens::Settings.new(**settings, dir: KEPT, max_size: "50KB")
    Array.new(10) do |thousand|
      1000.times do |index|
        RbLens::RequestProfiler.new(settings, :job, "Job#{thousand}-#{index}").call { Bench.spin(0.001) }
      end
      sleep 0.1
      GC.start
      (File.read("/proc/self/status")[/VmRSS:\s+(\d+)/, 1].to_i / 1024.0).round(1)
    end
  end
  [title, *sizes.values_at(0, 1, 4, 9)]
end
Bench.table("Resident megabytes after so many jobs", ["", "1,000", "2,000", "5,000", "10,000"], rows)
FileUtils.remove_entry(KEPT)
