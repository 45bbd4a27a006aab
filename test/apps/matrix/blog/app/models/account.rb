# frozen_string_literal: true

class Account < ActiveRecord::Base
end
