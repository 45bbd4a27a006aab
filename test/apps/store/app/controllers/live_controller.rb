# frozen_string_literal: true

# Its action runs on another thread.
class LiveController < ActionController::Base
  include ActionController::Live

  def show
    headers["Last-Modified"] = Time.now.httpdate
    3.times { response.stream.write(live_row) }
  ensure
    response.stream.close
  end

  private

  def live_row
    sleep 0.1
    "#{Order.count}\n"
  end
end
