# frozen_string_literal: true

ENV["RAILS_ENV"] = "test"
require_relative "../config/environment"
require "rails/test_help"

class CommentTest < ActiveSupport::TestCase
  parallelize(workers: 2, threshold: 0, parallelize_databases: false)
  self.use_transactional_tests = false

  setup { require_relative "../config/schema" }

  60.times { |number| test("has a post #{number}") { assert FactoryBot.create(:comment).post } }
  test("expires") { assert sleep(0.3) }
end
