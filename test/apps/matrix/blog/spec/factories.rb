# frozen_string_literal: true

FactoryBot.define do
  factory(:account) { name { "Shop" } }
  factory(:user) { account }
  factory :post do
    user
    account
  end
  factory :comment do
    user
    post
  end
end
