# frozen_string_literal: true

# The quick suites behind `make check`. They need only a Ruby with its minitest, and what the build needs.
require_relative "suites"

BUILD = ENV.fetch("BUILD", "build")
OUTSIDE = %w[attach/stacks].freeze
NAMES = %w[engine/hazards engine/stacks engine/threads gem/profile gem/labels cli/record cli/reading report/text
           report/json].freeze

queue = Queue.new
(NAMES + (RUBY_PLATFORM.include?("linux") && ENV.fetch("PORTABLE", "").empty? ? OUTSIDE : [])).each do |name|
  queue << [name, Suites.minitest(RbConfig.ruby, ["test/#{name}_test.rb"])]
end
Dir.glob("test/**/*_test", base: BUILD).sort.grep_v(/fuzz|failure/).each do |path|
  queue << ["C #{path.delete_prefix("test/")}", [File.join(BUILD, path)]]
end

suites = Suites.new(limit: 300)
Suites.share_out(queue, 2) { |suite| suites.try(*suite) }
suites.run_doubts
suites.finish
