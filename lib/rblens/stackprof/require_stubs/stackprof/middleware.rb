# frozen_string_literal: true

# A `require` finds this empty file in place of the real gem's. See RbLens::StandIn.
