# frozen_string_literal: true

require "zlib"
require_relative "servers"

# Jobs in a real Sidekiq, with a real Redis.
module SidekiqChecks
  include Servers

  JOBS = File.join(__dir__, "jobs.rb")

  def start_sidekiq(env = {})
    @env = app_env("REDIS_URL" => start_redis, "SIDEKIQ" => version, **env)
    serve("sidekiq", *gem_command("sidekiq", "_#{version}_", "-r", JOBS, "-c", "10", "-t", "1"), env: @env)
  end

  def client(code)
    run!(Peers::RUBY, "-r#{JOBS}", "-e", code, env: @env).out.lines.last
  end

  def await_profiles(count, done: count)
    await_log("sidekiq", /(?:.*?: (?:done|fail)$){#{done}}/m)
    assert_equal count, kept.size
    kept.map { |path| report(path) }
  end

  def own_parts(path)
    tid = report(path)["threads"].find { |thread| thread["focus"] }["tid"]
    parts(report(path, "--thread", tid.to_s))
  end

  def test_of_ten_jobs_at_once_each_marked_one_gets_its_own_profile
    start_sidekiq
    jids = JSON.parse(client(<<~RUBY))
      7.times { PartJob.perform_async("delta", 10) }
      puts %w[alpha beta gamma].to_h { |part| [PartJob.set(profile: true).perform_async(part, 10), [part]] }.to_json
    RUBY
    found = await_profiles(3, done: 10)
    assert_equal(jids, kept.zip(found).to_h { |path, json| [json["metadata"]["id"], own_parts(path)] })
    found.each { |json| assert_operator json["threads"].size, :>=, 10 }
  end

  def test_a_job_that_its_neighbour_slows_names_that_neighbour
    start_sidekiq
    client("HogJob.perform_async")
    finding = await_profiles(1, done: 2).first["findings"].first
    assert_equal "gvl_contention", finding["kind"]
    assert_match(/held it for the job HogJob, most in Work.burn/, finding["text"])
  end

  def test_a_job_that_raises_is_retried_and_leaves_its_profile
    start_sidekiq
    client("BrokenJob.set(profile: true).perform_async")
    assert_equal %w[gamma], parts(await_profiles(1).first)
    assert_equal %(["ArgumentError", "broken as planned"]\n),
                 client("sleep 0.05 until (job = Sidekiq::RetrySet.new.first); " \
                        'p job.item.values_at("error_class", "error_message")')
  end

  def test_active_job_is_profiled_once_and_a_slow_job_is_caught
    start_sidekiq("SLOW" => "1s")
    client('MailJob.set(profile: "cpu").perform_later("alpha"); MailJob.perform_later("beta"); ' \
           'PartJob.perform_async("sleep", 1, 1.2)')
    await_log("sidekiq", /(?:.*?: done$){3}/m)
    wait_until("the slow job's profile") { kept.size == 2 }
    assert_equal [%w[MailJob asked cpu], %w[PartJob slow wall]],
                 kept.map { report(_1) }.map { [*_1["metadata"].values_at("name", "reason"), _1["mode"]] }.sort
  end

  def test_a_profile_that_cannot_be_saved_does_not_fail_its_job
    start_sidekiq("KEPT" => "/dev/null/kept")
    client('PartJob.set(profile: true).perform_async("alpha")')
    await_profiles(0, done: 1)
    assert_match(/finished alpha.*rblens: .*: done$/m, log("sidekiq"))
  end
end

class Sidekiq7Test < RbLensTest
  include SidekiqChecks

  def version
    "7.3.10"
  end

  def test_active_job_needs_no_sidekiq
    @env = app_env("SIDEKIQ" => version, "ADAPTER" => "inline")
    client('MailJob.set(profile: true).perform_later("alpha"); MailJob.perform_later("beta")')
    assert_equal([%w[alpha]], kept.map { |path| parts(report(path)) })
  end
end

class Sidekiq8Test < RbLensTest
  include SidekiqChecks

  def version
    "8.1.7"
  end

  { without: {}, with: { "WITH_VERNIER" => "1", "GEM_PATH" => "#{TOOLS}/apps:#{TOOLS}/peers" } }.each do |word, env|
    define_method("test_the_profiles_tab_shows_it_once_#{word}_vernier") do
      start_sidekiq(env)
      client('PartJob.set(profile: "../me").perform_async("alpha"); MailJob.set(profile: true).perform_later("beta")')
      await_profiles(2)
      listed, page = JSON.parse(client(<<~RUBY))
        require "sidekiq/web"
        require "rack"
        page = Rack::MockRequest.new(Sidekiq::Web).get("/profiles", "rack.session" => {}).body
        Sidekiq::ProfileSet.new.each { |record| File.binwrite("\#{record.type}.json.gz", record.data) }
        puts [Sidekiq::ProfileSet.new.map { |record| [record.type, record.token] }.sort, page].to_json
      RUBY
      assert_equal [%w[MailJob true], %w[PartJob ../me]], listed
      assert_match(/PartJob/, page)
      assert_includes parts(report("PartJob.json.gz")), "alpha"
      assert_match(/"product": ?"Ruby/, Zlib.gunzip(File.binread(scratch("PartJob.json.gz"))))
      refute_match(/Vernier/, Zlib.gunzip(File.binread(scratch("PartJob.json.gz"))))
    end
  end
end
