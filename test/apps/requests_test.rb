# frozen_string_literal: true

require_relative "request_checks"

# The newest Rails, in a Puma cluster.
class RequestsTest < RbLensTest
  include RequestChecks
end
