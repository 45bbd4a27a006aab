# frozen_string_literal: true

require_relative "job"
require PROFILER
require "rack"
require "rack-mini-profiler"

app = Rack::MiniProfiler.new(->(_env) { [200, { "content-type" => "text/html" }, ["<body>#{job}</body>"]] })
File.write("profile.json", Rack::MockRequest.new(app).get("/?pp=flamegraph").body[/var graph = (.*);$/, 1])
