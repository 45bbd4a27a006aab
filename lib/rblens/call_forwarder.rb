# frozen_string_literal: true

module RbLens
  # Passes on every call that it does not define itself.
  class CallForwarder
    def initialize(target)
      @target = target
    end

    def respond_to_missing?(name, _private = false)
      @target.respond_to?(name)
    end

    def method_missing(name, *arguments, &block)
      @target.__send__(name, *arguments, &block)
    end
    ruby2_keywords :method_missing
  end
end
