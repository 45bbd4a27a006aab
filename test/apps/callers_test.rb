# frozen_string_literal: true

require "socket"
require_relative "servers"

# The gems that call stackprof and Vernier, on the stand-ins. With REAL=1 they run on the real gems, for comparison.
class CallersTest < RbLensTest
  include Servers

  PROFILERS = %w[stackprof vernier].freeze

  # The real gems are installed only where `peers` says so. singed and app_profiler depend on stackprof.
  def run_caller(name, profiler, *arguments, peers: false)
    env = app_env(more_gems("callers", *("peers" if peers || ENV["REAL"])))
    stand_in = ENV["REAL"] ? [] : ["-rrblens/#{profiler}"]
    run!(Peers::RUBY, *stand_in, File.join(__dir__, "callers/#{name}.rb"), profiler, *arguments, env: env)
  end

  def saved(name = "profile.json")
    JSON.parse(File.read(scratch(name)))
  end

  # `samples` has the names in a stack from its root, and its seconds.
  def assert_right_profile(samples)
    { "alpha" => "Work.burn", "nap" => "Kernel#sleep" }.each do |part, callee|
      within = samples.select { |names, _| names.include?("Object##{part}") }
      assert_includes within.map { |names, _| names.drop_while { _1 != "Object#job" }.first(3) },
                      ["Object#job", "Object##{part}", callee]
      timing { assert_in_epsilon saved("took.json").fetch(part), within.sum(&:last), 0.25, part }
    end
    assert_empty samples.flat_map(&:first).grep(/RbLens/)
  end

  def stackprof_samples(data)
    raw = data.fetch("raw").dup
    samples = []
    until raw.empty?
      names = raw.shift(raw.shift).map { |id| data["frames"].fetch(id.to_s)["name"] }
      samples << [names, raw.shift * data["interval"] / 1e6]
    end
    samples
  end

  def firefox_samples(data)
    thread = data.fetch("threads").find { _1["isMainThread"] }
    stacks = thread["stackTable"].values_at("prefix", "frame").transpose.each_with_object([]) do |(prefix, frame), list|
      name = thread["stringArray"][thread["funcTable"]["name"][thread["frameTable"]["func"][frame]]]
      list << [*(list[prefix] if prefix), name]
    end
    thread["samples"].values_at("stack", "weight").transpose.map { |stack, weight| [stacks[stack], weight / 1e3] }
  end

  def speedscope_samples(data)
    profile = data.fetch("profiles").fetch(data["activeProfileIndex"])
    profile["samples"].zip(profile["weights"]).map do |stack, weight|
      [stack.map { data["shared"]["frames"][_1]["name"] }, weight / 1e6]
    end
  end

  # A sample lasts until the next one of its thread.
  def sentry_samples(item)
    frames, stacks, samples = item.fetch("profile").values_at("frames", "stacks", "samples")
    samples.select { _1["thread_id"] == item["transaction"]["active_thread_id"].to_s }.each_cons(2).map do |pair|
      [stacks[pair.first["stack_id"]].reverse.map { frames[_1]["function"] },
       pair.map { _1["elapsed_since_start_ns"].to_i }.reverse.inject(:-) / 1e9]
    end
  end

  # Yields a loopback port, and returns the lines of the first envelope that is posted to it.
  def receive_envelope
    TCPServer.open("127.0.0.1", 0) do |server|
      receiver = Thread.new do
        client = server.accept
        head = client.gets("\r\n\r\n")
        body = client.read(head[/^content-length: (\d+)/i, 1].to_i)
        client.write("HTTP/1.1 200 OK\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")
        client.close
        head.match?(/^content-encoding: gzip/i) ? Zlib.gunzip(body) : body
      end
      yield server.addr[1].to_s
      (receiver.join(5) || flunk("nothing was sent")).value.lines.map { JSON.parse(_1) }
    ensure
      receiver&.kill
    end
  end

  PROFILERS.each do |profiler|
    define_method(:"test_sentry_on_#{profiler}") do
      items = receive_envelope { |port| run_caller("sentry", profiler, port) }
      assert_right_profile sentry_samples(items.find { _1.key?("profile") })
    end

    define_method(:"test_test_prof_on_#{profiler}") do
      run_caller("test_prof", profiler)
      assert_right_profile profiler == "vernier" ? firefox_samples(saved) : stackprof_samples(saved)
    end

    define_method(:"test_singed_on_#{profiler}") do
      run_caller("singed", profiler, peers: true)
      samples = profiler == "vernier" ? speedscope_samples(saved) : stackprof_samples(saved)
      assert_right_profile samples
      assert_includes samples.map { |names, _| names.last(2) }, ["Kernel#sleep", "(idle)"] if profiler == "vernier"
    end

    define_method(:"test_app_profiler_on_#{profiler}") do
      run_caller("app_profiler", profiler, peers: true)
      assert_right_profile profiler == "vernier" ? firefox_samples(saved) : stackprof_samples(saved)
      assert_equal profiler, (saved["metadata"] || saved.dig("meta", "vernierUserMetadata"))["profiler"]
    end
  end

  def test_rack_mini_profiler
    run_caller("mini_profiler", "stackprof")
    assert_right_profile stackprof_samples(saved)
  end

  def test_vernier_view_reads_our_files
    run!(Peers::RUBY, program(<<~RUBY), env: app_env)
      require "rblens/vernier"
      Vernier.profile(out: "wall.json") { alpha; sleep 0.05; 5.times { GC.start } }
      Vernier.trace_retained(out: "retained.json.gz") { $kept = Array.new(500) { "x" * 2000 } }
    RUBY
    { "wall.json" => /\| Kernel#sleep .*% \| +\d+ +Work.burn\(seconds\)/m,
      "retained.json.gz" => /\| String#\* .*% \| +\d+ +Vernier.trace_retained/m }.each do |file, expected|
      assert_match expected, run!(Peers::RUBY, "#{TOOLS}/peers/bin/vernier", "view", file, env: peer_env).out
    end
  end
end
