# frozen_string_literal: true

# Requires the gems as Bundler would, and writes how long each took.
times = Bundler.definition.dependencies.reject(&:autorequire).map do |dependency|
  started = Process.clock_gettime(Process::CLOCK_MONOTONIC)
  require dependency.name
  "#{dependency.name} #{Process.clock_gettime(Process::CLOCK_MONOTONIC) - started}\n"
end
File.write(ENV.fetch("STOPWATCH"), times.join)
