# frozen_string_literal: true

class Customer < ActiveRecord::Base; end
