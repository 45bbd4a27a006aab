# frozen_string_literal: true

# A Sidekiq job with an N+1.
class NamesJob
  include Sidekiq::Job

  def perform(_word)
    Order.limit(100).map do |order|
      order.customer.name # guilty: NamesJob
    end
  end
end
