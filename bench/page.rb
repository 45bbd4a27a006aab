# frozen_string_literal: true

# RbLens::Page on a store of 7,000 profiles of 40 routes, each of about 10 KB, as a Rails request's is. Each run is a
# new process, so its first list has read no file before.
require_relative "bench"

RUNS = Integer(ENV.fetch("RUNS", "5"))
PROFILES = 7000
ROUTES = 40
ADDRESSES = { "the first list" => "/", "the same again" => "/", "all profiles, by start" => "/profiles?sort=began",
              "a search" => "/profiles?q=controller7+200",
              "one route's, merged" => "/merged.html?kind=request&name=Controller7%23index" }.freeze

# Many methods make a profile large.
METHODS = Array.new(600) do |i|
  :"step_#{Random.new(i).bytes(8).unpack1("H*")}".tap do |name|
    Object.class_eval("def #{name}(&work); work.call; end", "/app/#{name}.rb", i) # rubocop:disable Style/EvalWithLocation
  end
end

def descend(names)
  names.empty? ? Bench.spin(0.002) : send(names.first) { descend(names.drop(1)) }
end

def fill(directory)
  store = RbLens::Settings.new(dir: directory, max_size: "1GB").store
  profiles = Array.new(PROFILES / ROUTES) { RbLens.profile { METHODS.shuffle.each_slice(120) { descend(_1) } } }
  PROFILES.times do |i|
    about = { kind: :request, name: "Controller#{i % ROUTES}#index", reason: :slow, started_at: Time.now - i,
              duration: rand * 3, status: 200, mode: :wall }
    store.finish(store.write(store.name_for(about), profiles[i / ROUTES], about))
  end
end

def milliseconds(page, address)
  path, query = address.split("?")
  status = nil
  took = Bench.timed { status, = page.call("REQUEST_METHOD" => "GET", "PATH_INFO" => path, "QUERY_STRING" => query) }
  status == 200 ? took * 1000 : abort("#{address} gave #{status}.")
end

Dir.mktmpdir do |directory|
  Bench.isolated { fill(directory) }
  times = Array.new(RUNS) do
    Bench.isolated do
      page = RbLens::Page.new(dir: directory, authorize: ->(_) { true })
      ADDRESSES.values.map { |address| milliseconds(page, address) }
    end
  end
  size = Dir.glob("#{directory}/*").sum { |path| File.size(path) } / 1e6
  Bench.table("The page, with #{PROFILES} profiles in #{size.round} MB", %w[address ms],
              ADDRESSES.keys.zip(times.transpose.map { |values| Bench::Estimate.of(values) }))
end
