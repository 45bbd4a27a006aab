# frozen_string_literal: true

require "net/http"
require_relative "../apps/servers"
require_relative "../support/engine_helper"
require_relative "fleet_helper"

# Puma and Sidekiq under load for twenty minutes, while their workers are killed, under each engine.
# Only `make verify` has it.
class SoakTest < RbLensTest
  include EngineHelper
  include Servers
  include FleetHelper

  parallelize_me!

  SECONDS = Integer(ENV.fetch("SOAK_SECONDS", "1200"))
  KILLS = 40
  APPS = File.expand_path("../apps", __dir__)
  SUPERVISOR = <<~RUBY
    require "json"
    puma, sidekiq = JSON.parse(ARGV[0])
    File.write("puma.pid", spawn(*puma))
    loop { Process.wait(spawn(*sidekiq).tap { |pid| File.write("sidekiq.pid", pid) }) }
  RUBY
  CLIENT = 'loop { PartJob.perform_async("beta", 0, 0.01); sleep 0.3 }'

  %w[inproc attach bpf].each do |engine|
    define_method("test_#{engine}") do
      needs_bpf if engine == "bpf"
      supervisor = start_apps(engine)
      agent = start_agent(engine, supervisor) unless engine == "inproc"
      sizes, answers = soak(agent ? [agent] : [pid_in("puma"), worker(0)])
      assert_predicate stop(agent), :success? if agent
      judge(engine, sizes, answers)
    end
  end

  private

  def start_apps(engine)
    @port = free_port
    env = app_env("WORK" => WORK, "RAILS_ENV" => "production", "DATABASE_URL" => "sqlite3:shop.db", "SOAK" => "1",
                  "REDIS_URL" => start_redis, "SIDEKIQ" => "8.1.7")
    background(Peers::RUBY, "-r#{APPS}/jobs.rb", "-e", CLIENT, env: env, log: "client.log")
    commands = [gem_command("puma", "-w2", "--preload", "-t4", "-b", "tcp://127.0.0.1:#{@port}", "#{APPS}/shop.ru"),
                gem_command("sidekiq", "-r", "#{APPS}/jobs.rb", "-c", "5")]
    env["CONTINUOUS"] = "1" if engine == "inproc"
    background(Peers::RUBY, "-e", SUPERVISOR, JSON.generate(commands), env: env, log: "apps.log")
      .tap { await_log("apps", /booted.*booted/m) }
  end

  def start_agent(engine, parent)
    background(RBLENS, "agent", "--parent", parent.to_s, "--engine", engine, "--dir", "ring", log: "apps.log")
  end

  def pid_in(name)
    Integer(File.read(scratch("#{name}.pid")))
  end

  def worker(index)
    Integer(log("apps").scan(/Worker #{index} \(PID: (\d+)\) booted/).last.first)
  end

  def megabytes(pid)
    File.read("/proc/#{pid}/status")[/VmRSS:\s+(\d+)/, 1].to_i / 1024.0
  end

  def request
    Net::HTTP.start("127.0.0.1", @port, nil) { |http| http.get("/orders").code }
  rescue SystemCallError, IOError
    "cut"
  end

  # Only a worker that is still there, and has not been killed before, is ours to kill.
  def kill_one(round)
    victim = round.even? ? worker(1) : pid_in("sidekiq")
    Process.kill("KILL", victim) unless (@killed ||= []).include?(victim)
    @killed << victim
  end

  def soak(watched)
    answers = []
    sizes = Array.new(KILLS) do |round|
      finish = Time.now + SECONDS.fdiv(KILLS)
      (answers << request) && sleep(0.05) while Time.now < finish
      # Just after a kill, the agent may or may not have freed that process's memory.
      watched.sum { |pid| megabytes(pid) }.tap { kill_one(round) }
    end
    [sizes, answers.tally]
  end

  def judge(engine, sizes, answers)
    found = report("ring")
    mains = found["threads"].select { |thread| thread["tid"] == thread["pid"] }
    watched = mains.sum { |thread| thread["end"] - thread["start"] }
    busy = found["threads"].sum { |thread| thread["states"].values_at("running", "gc", "native").sum }
    early = sizes[KILLS / 2]
    late = sizes.last
    note format("%<engine>s: own cost %<cost>.2f%% of a core for each process, %<busy>.0f%% busy; MB %<sizes>s; " \
                "%<count>d processes; ticks %<ticks>s; answers %<answers>s",
                engine: engine, cost: 100 * found["overhead"] * found["duration"] / watched, busy: 100 * busy / watched,
                sizes: sizes.values_at(4, 9, 19, 29, 39).map { _1.round(1) },
                count: mains.size, ticks: found["samples"], answers: answers)
    refute_match(/\[BUG\]|rblens:/, log("apps"))
    assert_operator answers.except("200").values.sum, :<=, KILLS
    assert_operator late - early, :<, 0.05 * early
    assert_operator mains.size, :>=, KILLS
    [pid_in("puma"), worker(0)].each { |pid| assert_seamless found, pid, 0.1 + (SECONDS / 2000.0) }
    assert_equal %w[alpha beta], parts(found)
  end

  def note(line)
    File.write(ENV.fetch("TRUTH_LOG", File::NULL), "#{line}\n", mode: "a")
  end
end
