# frozen_string_literal: true

# The fault `item_counts` is here.
class Order < ActiveRecord::Base
  belongs_to :customer

  def item_count
    Item.where("order_id = #{id}").count # guilty: item_counts
  end
end
