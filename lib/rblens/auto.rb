# frozen_string_literal: true

# `ruby -rrblens/auto app.rb` profiles the whole process, with options from RBLENS_MODE, RBLENS_OUT and so on.
require_relative "launch" unless defined?(RbLens::Launch)

RbLens::Launch.automatically
