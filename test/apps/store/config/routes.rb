# frozen_string_literal: true

Rails.application.routes.draw do
  %w[customers item_counts search report rows cards prices stock database_pool redis_pool audit debug_log rare_wait
     locked].each do |action|
    get "/faults/#{action}" => "faults##{action}"
    get "/fixed/#{action}" => "fixed##{action}"
  end
  %w[plain secrets broken enqueue streamed].each { |action| get "/#{action}(/:word)" => "pages##{action}" }
  get "/live" => "live#show"
end
