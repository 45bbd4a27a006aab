# frozen_string_literal: true

require_relative "outcome"

module RbLens
  # Records a job once, however many hooks it passes through.
  module Job
    # Yields the job's Native::Request.
    def self.run(name, id)
      return yield Native.current_request if running?(id)

      token = nil
      Outcome.watch(->(error) { finish(token, error) if token }) { yield token = Native.begin_request(true, name, id) }
    end

    def self.running?(id)
      current = Native.current_request
      !current.nil? && Native.request_id(current) == id
    end

    # Sidekiq raises an error of its own once it has scheduled a retry.
    def self.finish(token, error)
      error = error.cause if error&.cause && error.class.name&.start_with?("Sidekiq::JobRetry::")
      Native.end_request(token, nil, error ? Outcome.name_of(error) : "ok")
    end
  end
end
