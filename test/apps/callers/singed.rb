# frozen_string_literal: true

require_relative "job"
require "pathname"
require "singed"

Singed.output_directory = "graphs"
flamegraph(open: false, profiler: PROFILER.to_sym) { job }
File.rename(Dir["graphs/*.json"].fetch(0), "profile.json")
