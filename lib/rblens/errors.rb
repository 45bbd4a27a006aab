# frozen_string_literal: true

module RbLens
  class Error < StandardError; end

  # A wrong option, or a call at the wrong time.
  class UsageError < Error; end

  # A file cannot be written.
  class OutputError < Error; end
end
