# Reads every entry of a price list.
gem "recursive-open-struct", ENV["VERSION"]
require "recursive-open-struct"

prices = Array.new(4000) { |i| [:"sku_#{i}", i * 5] }.to_h
catalogue = RecursiveOpenStruct.new(prices: prices)
p(prices.keys.sum { |sku| catalogue.prices.public_send(sku) })
