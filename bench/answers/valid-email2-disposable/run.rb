# Screens sign-ups for throwaway addresses.
gem "valid_email2", ENV["VERSION"]
require "active_model"
require "valid_email2"

addresses = Array.new(2500) { |i| "user#{i}@mail.company#{i % 40}.example" }
p(addresses.count { |address| ValidEmail2::Address.new(address).disposable_domain? })
