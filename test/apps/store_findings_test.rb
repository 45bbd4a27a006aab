# frozen_string_literal: true

require_relative "finding_checks"

# The newest Rails, in a Puma cluster.
class StoreFindingsTest < RbLensTest
  include FindingChecks
end
