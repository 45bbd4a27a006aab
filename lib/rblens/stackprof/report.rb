# frozen_string_literal: true

require "json"

module StackProf
  # For when the real gem is not installed. test-prof needs this much to save its JSON.
  class Report
    attr_reader :data

    def initialize(data)
      @data = data
    end
  end
end
