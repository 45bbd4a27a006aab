# frozen_string_literal: true

require "socket"
require_relative "../gem/profiling"
require_relative "../support/peers"

# Starts real servers on loopback, under the Ruby that has their gems, and stops them after each test.
module Servers
  include Profiling
  include Peers

  # Puma 8.0.2 hangs about one time in six as it stops, with or without a profiler.
  def teardown
    @servers&.reverse_each do |pid|
      Process.kill("TERM", pid)
      Process.kill("KILL", -pid) unless Process.detach(pid).join(2)
    end
    super
  end

  def app_env(more = {})
    env = peer_env("apps")
    abi = run!(Peers::RUBY, "-r#{LIB}/rblens/extension", "-e", "print RbLens::Extension::ABI").out
    skip "the extension is not built for #{Peers::RUBY}" unless File.directory?("#{LIB}/rblens/#{abi}")
    env.merge("RUBYLIB" => LIB, **more)
  end

  # Variables that add sets of gems from `tools/setup verify`.
  def more_gems(*sets)
    { "GEM_PATH" => [*sets, "apps"].map { |set| peer_env(set).fetch("GEM_PATH") }.join(":") }
  end

  def gem_command(name, *arguments)
    [Peers::RUBY, File.join(TOOLS, "apps/bin", name), *arguments]
  end

  def serve(name, *command, env: {})
    (@servers ||= []) << spawn(env, *command, chdir: scratch, pgroup: true, %i[out err] => scratch("#{name}.log"))
  end

  def log(name)
    File.read(scratch("#{name}.log"))
  end

  def await_log(name, pattern)
    wait_until("#{pattern.inspect} from #{name}") { log(name)[pattern] }
  rescue Minitest::Assertion => e
    raise e, "#{e.message}\n#{log(name).scrub.sub(/\A(.{3000}).+(.{3000})\z/m, "\\1\n...\n\\2")}"
  end

  def free_port
    TCPServer.open("127.0.0.1", 0) { |server| server.addr[1] }
  end

  # Returns the server's URL.
  def start_redis
    port = free_port
    serve("redis", tool("redis-server"), "--port", port.to_s, "--bind", "127.0.0.1", "--save", "")
    await_log("redis", /Ready to accept/)
    "redis://127.0.0.1:#{port}"
  end

  # PostgreSQL refuses to run as root.
  def start_postgres
    bin = Dir.glob("/usr/lib/postgresql/*/bin").max || skip("it needs PostgreSQL, which `tools/setup ci` installs")
    user = Process.uid.zero? ? %w[setpriv --reuid nobody --regid nogroup --clear-groups] : []
    FileUtils.mkdir(data = scratch("postgres"))
    FileUtils.chmod(0o755, scratch)
    FileUtils.chown("nobody", nil, data) if user.any?
    run!(*user, "#{bin}/initdb", "--no-sync", "--auth", "trust", "--username", "rblens", data)
    port = free_port.to_s
    serve("postgres", *user, "#{bin}/postgres", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", data)
    await_log("postgres", /ready to accept connections/)
    port
  end

  def kept
    Dir.glob("#{scratch("kept")}/*.rbl").grep_v(/partial/).sort
  end
end
