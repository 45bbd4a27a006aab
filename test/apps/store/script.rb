# frozen_string_literal: true

# Profiles ten requests for each path given, with no server, into NAME.rbl.
require_relative "config/environment"
require "rblens"

def get(path)
  env = Rack::MockRequest.env_for("https://localhost#{path}")
  status, _, body = Rails.application.call(env)
  body.close
  raise "#{path} gave #{status}" unless status == 200
end

ARGV.each do |path|
  get(path)
  # That pool is too small only for requests at once.
  threads = path.include?("database_pool") ? 5 : 1
  RbLens.profile(out: "#{path[1..].tr("/", "-")}.rbl") do
    threads == 1 ? 10.times { get(path) } : Array.new(threads) { Thread.new { 2.times { get(path) } } }.each(&:join)
  end
end
