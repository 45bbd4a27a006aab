# frozen_string_literal: true

# An ActiveJob with the N+1 of `item_counts`.
class CountsJob < ActiveJob::Base
  def perform(_word)
    Order.limit(100).sum(&:item_count)
  end
end
