# frozen_string_literal: true

require_relative "servers"

# rblens as a replacement for stackprof and Vernier, run against their own tests and gems that use them.
class DropInTest < RbLensTest
  include Servers

  STACKPROF = File.join(TOOLS, "peers/gems/stackprof-0.2.28")

  # This stackprof test counts ten calls of StackProf.sample while the timer runs, so they must fit in one interval.
  UNTIL_A_TICK = "test_recursive_total_samples"

  def app!(code, env = {})
    run!(Peers::RUBY, "-w", "-r#{WORK}", "-e", code, env: app_env(env))
  end

  # The copy of stackprof keeps its report code. The rest is replaced by a file that loads rblens/stackprof.
  def test_stackprofs_own_suite_passes
    env = app_env
    FileUtils.mkdir_p(scratch("lib/stackprof"))
    FileUtils.cp_r("#{STACKPROF}/test", scratch)
    FileUtils.cp("#{STACKPROF}/lib/stackprof/report.rb", scratch("lib/stackprof"))
    File.write(scratch("lib/stackprof.rb"), "require 'rblens/stackprof'")
    %w[stackprof middleware report].each do |name|
      out = run!(Peers::RUBY, "test/test_#{name}.rb", "--exclude", UNTIL_A_TICK, env: env).out
      assert_match(/^[1-9]\d* runs, .* 0 failures, 0 errors, 0 skips/, out)
    end
    out = run_command(Peers::RUBY, "test/test_stackprof.rb", "--name", UNTIL_A_TICK, env: env).out
    assert_match(/^1 runs, 1 assertions, 0 failures, 0 errors|Expected: 10\n +Actual: 1[1-9]$/, out)
    timing { assert_includes out, " 0 failures" }
  end

  def test_the_stackprof_command_reads_our_dumps
    app!(<<~RUBY)
      require "rblens/stackprof"
      def make = Array.new(3000) { Object.new }
      %i[wall cpu object].each { |mode| StackProf.run(mode: mode, raw: true, out: "\#{mode}.dump") { alpha(0.1); make } }
    RUBY
    command = [Peers::RUBY, "#{TOOLS}/peers/bin/stackprof"]
    %w[wall cpu].each do |mode|
      assert_match(/\((9\d|100)\.\d%\) .* Object#alpha/, run!(*command, "#{mode}.dump", env: peer_env).out)
      assert_match(/;Object#alpha;Work.burn \d+$/, run!(*command, "--stackcollapse", "#{mode}.dump", env: peer_env).out)
    end
    assert_match(/\|\s+Work.burn\(seconds\)/, run!(*command, "--method", "alpha", "cpu.dump", env: peer_env).out)
    assert_match(/300\d .* Object#make/, run!(*command, "object.dump", env: peer_env).out)
  end

  def test_results_add_up_until_they_are_read_and_the_real_gem_may_be_there
    ["require 'stackprof'; require 'rblens/stackprof'",
     "require 'rblens/stackprof'; require 'stackprof'"].each do |load|
      run = app!(<<~RUBY, peer_env)
        #{load}
        %i[alpha beta].each { |part| StackProf.start(mode: :cpu); send(part); p RbLens::Native.active?; StackProf.stop; gamma }
        puts StackProf.results[:frames].values.map { |frame| frame[:name] }.grep(/Object#/).sort
      RUBY
      assert_equal ["true\ntrue\nObject#alpha\nObject#beta\n", ""], [run.out, run.err]
    end
  end

  # rack-mini-profiler's page passes the graph to speedscope, so this test does too.
  def test_rack_mini_profilers_flame_graph
    page = app!(<<~RUBY).out
      require "rblens/stackprof"
      require "rack"
      require "rack-mini-profiler"
      def work; began = Time.now; alpha(0.1); File.write("took", Time.now - began); end
      app = Rack::MiniProfiler.new(->(_) { work; [200, { "content-type" => "text/html" }, ["<body></body>"]] })
      puts Rack::MockRequest.new(app).get("/?pp=flamegraph").body
    RUBY
    File.write(scratch("graph.stackprof.json"), page[/var graph = (.*);$/, 1])
    timing { assert_in_epsilon File.read(scratch("took")).to_f, total(report("graph.stackprof.json"), "alpha"), 0.3 }
    skip "speedscope is not installed" unless File.directory?("#{ROOT}/node_modules/speedscope")
    shown = JSON.parse(run!(tool("node"), "#{ROOT}/test/export/readers/speedscope.js", tool("chromium"),
                            scratch("graph.stackprof.json")).out)
    assert_empty shown["problems"]
    assert_match(/Object#alpha/, JSON.generate(shown))
  end

  def test_verniers_rails_hook_gives_spans
    run = app!(<<~RUBY)
      require "active_support"
      require "active_support/notifications"
      require "rblens/vernier"
      result = Vernier.profile(hooks: [:rails]) do
        ActiveSupport::Notifications.instrument("sql.active_record", sql: "SELECT a") { alpha }
      end
      puts result.profile.to_h["spans"].keys
    RUBY
    assert_equal "sql: SELECT a\n", run.out
  end

  def test_verniers_calls
    run = app!(<<~RUBY)
      require "rblens/vernier"
      require "vernier"
      result = Vernier.profile(out: "a.json.gz", interval: 500, allocation_interval: 100, hooks: [:rails]) do |collector|
        collector.record_interval("part") { alpha }
      end
      Vernier.start_profile; beta; Vernier.stop_profile.write(out: "b.json")
      Vernier.trace_retained(out: "c.json") { $kept = Array.new(500) { "x" * 2000 } }
      begin; Vernier.profile(out: "d.json") { gamma; raise "boom" }; rescue RuntimeError => e; puts e.message; end
      p [result.elapsed_seconds > 0.02, result.to_firefox[0], result.profile.to_h["spans"].keys]
    RUBY
    assert_equal [%(boom\n[true, "{", ["part"]]\n), ""], [run.out, run.err]
    assert_equal([%w[alpha], %w[beta], %w[gamma]], %w[a.json.gz b.json d.json].map { |file| parts(report(file)) })
    assert_equal "retained", report("c.json")["mode"]
  end

  def test_opentelemetrys_spans_become_labels_and_links
    ids = JSON.parse(app!(<<~RUBY, "OTEL_TRACES_EXPORTER" => "none").out)
      require "json"
      require "opentelemetry/sdk"
      require "rblens/opentelemetry"
      OpenTelemetry::SDK.configure
      tracer = OpenTelemetry.tracer_provider.tracer("test")
      ids = { "gamma" => ["", ""] }
      note = ->(part, span) { ids[part] = [span.context.hex_trace_id, span.context.hex_span_id]; send(part) }
      RbLens.profile(out: "a.otlp") do
        tracer.in_span("outer") { |outer| tracer.in_span("inner") { |inner| note["alpha", inner] }; note["beta", outer] }
        gamma
      end
      puts ids.to_json
    RUBY
    samples = read_otlp(scratch("a.otlp")).first["samples"]
    ids.each do |part, link|
      within = samples.select { |sample| sample["stack"].include?("Object##{part}") }
      assert_equal [link], within.map { _1["link"] }.uniq
    end
  end

  def test_sidekiq_8s_own_hook_takes_our_vernier
    run = app!(<<~RUBY, "REDIS_URL" => start_redis)
      require "rblens/vernier"
      require "sidekiq"
      require "sidekiq/api"
      require "sidekiq/profiler"
      require "tmpdir"
      Sidekiq::Profiler.new(Sidekiq.default_configuration).call("profile" => "me", "class" => "A", "jid" => "1") { alpha }
      File.binwrite("a.json.gz", Sidekiq::ProfileSet.new.first.data)
    RUBY
    assert_equal %w[alpha], parts(report("a.json.gz")), run.err
  end
end
