# frozen_string_literal: true

require "net/http"
require_relative "servers"

# Starts the Rails app in store/, with PostgreSQL, Redis and the HTTP service that it calls, and sends it requests.
module Store
  include Servers

  APP = File.join(__dir__, "store")
  # Each is an action of FaultsController and of FixedController, with the kind of finding that it should get.
  FAULTS = { "customers" => "n_plus_one", "item_counts" => "n_plus_one", "search" => "slow_query",
             "report" => "slow_query", "rows" => "repeated_render", "cards" => "repeated_render",
             "prices" => "sequential_io", "stock" => "sequential_io", "database_pool" => "pool_wait",
             "redis_pool" => "pool_wait", "audit" => "logging", "debug_log" => "logging" }.freeze

  # The file and the line that are marked as a fault's cause.
  def guilty(fault)
    Dir.glob("#{APP}/app/**/*.{rb,erb}").each do |file|
      index = File.readlines(file).index { |line| line.match?(/# guilty: #{fault}\b/) }
      return [file, index + 1] if index
    end
    flunk "no line is marked as guilty of #{fault}"
  end

  # Starts the services the first time, unless `app_env` skips the test.
  def store_env
    @store_env ||= app_env.merge("RAILS_ENV" => "production", "RUBY_YJIT_ENABLE" => "1", "no_proxy" => "127.0.0.1",
                                 "STORE_DATABASE" => start_database, "REDIS_URL" => start_redis,
                                 "STORE_SUPPLIER" => start_supplier)
  end

  # `wrapper` is a command to run Puma under, such as `rblens record --`.
  def start_store(*wrapper, workers: 2, **env)
    @port = free_port
    puma = gem_command("puma", "-w", workers.to_s, "--preload", "-t", "5:5", "-b", "tcp://127.0.0.1:#{@port}",
                       File.join(APP, "config.ru"))
    serve("puma", *wrapper, *puma, env: store_env.merge(env))
    await_log("puma", /(.*?booted){#{workers}}/m)
    @servers.last
  end

  def start_store_jobs(*wrapper, **env)
    sidekiq = gem_command("sidekiq", "-c", "3", "-e", "production", "-r", File.join(APP, "config/environment.rb"))
    serve("sidekiq", *wrapper, *sidekiq, env: store_env.merge(env))
    @servers.last
  end

  # Waits for the server's end, so that its recording is whole.
  def stop_server(pid)
    @servers.delete(pid)
    Process.kill("TERM", pid)
    waiter = Process.detach(pid)
    return if waiter.join(10)

    Process.kill("KILL", -pid)
    waiter.join
  end

  def get(path, headers = {})
    Net::HTTP.start("127.0.0.1", @port, nil) { |http| http.get(path, headers) }
  end

  # Requests each path, so many at a time. All must succeed.
  def drive(paths, clients: 1)
    queue = paths.each_with_object(Queue.new) { |path, all| all << path }.close
    threads = Array.new(clients) do
      Thread.new do
        while (path = queue.pop)
          flunk "#{path} failed:\n#{log("store").lines.last(30).join}" unless get(path).code == "200"
        end
      end
    end
    threads.each(&:join)
  end

  # The seconds that each request for this path took, by the app's own clock.
  def own_times(path)
    File.readlines(scratch("clock.log")).map(&:split).filter_map { |seen, seconds| seconds.to_f if seen == path }
  end

  private

  def start_database
    url = "postgres://rblens@127.0.0.1:#{start_postgres}/postgres"
    run!(Dir.glob("/usr/lib/postgresql/*/bin/psql").max, "-q", "-v", "ON_ERROR_STOP=1", "-f", "#{APP}/schema.sql", url)
    url
  end

  def start_supplier
    port = free_port
    serve("supplier", RUBY, "--disable-gems", File.join(APP, "lib/supplier.rb"), port.to_s)
    await_log("supplier", /listening/)
    "http://127.0.0.1:#{port}"
  end
end
