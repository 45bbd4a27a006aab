# frozen_string_literal: true

require_relative "job"
require "active_support"
require "active_support/time"
require "app_profiler"
require "pathname"
require "rack"

Time.zone = "UTC"
AppProfiler.logger = Logger.new($stdout)
AppProfiler.profile_root = Pathname("profiles").expand_path
AppProfiler.storage = AppProfiler::Storage::FileStorage
AppProfiler.context = "test"
app = AppProfiler::Middleware.new(->(_env) { [200, {}, [job.to_s]] })
Rack::MockRequest.new(app).get("/", "HTTP_X_PROFILE" => "mode=wall;interval=1000;backend=#{PROFILER}")
File.rename(Dir["profiles/*.json"].fetch(0), "profile.json")
