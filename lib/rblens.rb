# frozen_string_literal: true

# `rblens record` may have loaded a copy already, and a process can have only one sampler.
require_relative "rblens/core" unless defined?(RbLens::Session)

RbLens.const_get(:Railtie) if defined?(Rails::Railtie)
