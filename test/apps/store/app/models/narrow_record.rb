# frozen_string_literal: true

# Has one connection for all of a worker's threads.
class NarrowRecord < ActiveRecord::Base
  self.abstract_class = true
  establish_connection(url: ENV.fetch("STORE_DATABASE"), pool: 1, checkout_timeout: 30)
end
