# frozen_string_literal: true

module RbLens
  # How a piece of work ended.
  module Outcome
    # Returns the block's value. However the block ends, `observer`'s method `name` gets its exception or nil. Rescuing
    # and re-raising the exception would count it twice.
    # rubocop:disable-next Style/SpecialGlobalVars -- the library English would add to the program's globals
    def self.watch(observer, name = :call)
      earlier = $!
      yield
    ensure
      error = $!
      observer.__send__(name, error.is_a?(Exception) && !error.equal?(earlier) ? error : nil)
    end

    # Never the message, which may hold a user's data.
    def self.name_of(error)
      error.class.name || "Exception"
    end
  end
end
