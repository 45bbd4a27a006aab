# frozen_string_literal: true

require_relative "job"
require PROFILER

ENV[PROFILER == "vernier" ? "TEST_VERNIER" : "TEST_STACK_PROF"] = "1"
at_exit { File.rename(Dir["tmp/test_prof/*.json"].fetch(0), "profile.json") }
require "test-prof"
job
