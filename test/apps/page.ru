# frozen_string_literal: true

# The plain Rack app that page_test.rb serves. Every request is profiled.
require "rblens"
require ENV.fetch("WORK")

use RbLens::Rack, authorize: ->(env) { env["HTTP_X_KEY"] == "open" }, dir: "kept", one_in: 1
map("/rblens") { run RbLens::Page }
run(lambda do |env|
  env["rblens.route"] = Rack::Utils.parse_query(env["QUERY_STRING"])["name"]
  raise IOError, "a secret" if env["PATH_INFO"] == "/broken"

  alpha(0.05) if env["PATH_INFO"] == "/work"
  sleep 0.12 if env["PATH_INFO"] == "/nap"
  [env["PATH_INFO"] == "/busy" ? 503 : 200, {}, ["ok"]]
end)
