# frozen_string_literal: true

# A Sidekiq job that fails.
class BrokenJob
  include Sidekiq::Job

  sidekiq_options retry: false

  def perform(word)
    raise ArgumentError, word
  end
end
