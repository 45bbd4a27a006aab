# frozen_string_literal: true

# Requests of other shapes, with no fault.
class PagesController < ActionController::Base
  def plain
    render plain: Order.first.total
  end

  # Every value here has "secret" in it, and none may reach a recording.
  def secrets
    Customer.where(name: "secret-bind").to_a
    Customer.where("name = 'secret-literal'").to_a
    Rails.cache.fetch("secret-cache-key") { params[:word] }
    Services::WIDE_REDIS.with do |redis|
      redis.call("SET", "secret-key", "secret-value")
      redis.pipelined { |batch| 2.times { batch.call("GET", "secret-key") } }
    end
    Net::HTTP.get(Services.supplier("secret-path", "1&secret-query"), "Authorization" => "secret-header")
    head :ok
  end

  def broken
    raise ArgumentError, "secret-message"
  end

  def enqueue
    [NamesJob, BrokenJob].each { |job| job.perform_async("secret-argument") }
    CountsJob.perform_later("secret-argument")
    head :ok
  end

  def streamed
    headers["Last-Modified"] = Time.now.httpdate # or Rack::ETag would buffer the body
    self.response_body = Enumerator.new { |out| 3.times { out << slow_row } }
  end

  private

  def slow_row
    sleep 0.1
    "row\n"
  end
end
