# frozen_string_literal: true

require "bundler/setup"
require "bootsnap/setup"
