# frozen_string_literal: true

require_relative "config/environment"

warn "store booted"
run Rails.application
