# frozen_string_literal: true

require "json"
require_relative "../../gem/work"

# What each caller profiles. The programs here take the profiler's name, and leave their profile in profile.json.
PROFILER = ARGV.shift

def nap
  sleep 0.1
end

def job
  clock = [Time.now]
  alpha(0.15)
  clock << Time.now
  nap
  clock << Time.now
  beta(0.03)
  File.write("took.json", JSON.generate("alpha" => clock[1] - clock[0], "nap" => clock[2] - clock[1]))
end
