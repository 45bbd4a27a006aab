# frozen_string_literal: true

require_relative "../finding_checks"
require_relative "../request_checks"

# The newest Rails on Falcon, where each request is a fiber.
class FalconTest < RbLensTest
  include FindingChecks
  include RequestChecks

  def app_env(more = {})
    super(more.merge(more_gems("apps-more"), "STORE_ISOLATION" => "fiber"))
  end

  def start_store(*wrapper, workers: 2, **env)
    @port = free_port
    falcon = [Peers::RUBY, File.join(TOOLS, "apps-more/bin/falcon"), "serve", "--forked", "-n", workers.to_s,
              "-b", "http://127.0.0.1:#{@port}", "-c", File.join(APP, "config.ru")]
    serve("puma", *wrapper, *falcon, env: store_env.merge(env))
    await_log("puma", /(.*?^store booted){#{workers}}/m)
    @servers.last
  end
end
