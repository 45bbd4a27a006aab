# frozen_string_literal: true

# The jobs that sidekiq_test.rb runs. It is loaded by the server, and by the clients.
gem "sidekiq", ENV.fetch("SIDEKIQ")
require "active_job"
require "sidekiq"
require "sidekiq/api"
require "sidekiq/rails" if Sidekiq::MAJOR == 7 # its wrapper for ActiveJob is there
require "active_job/queue_adapters/sidekiq_adapter"
require "vernier" if ENV["WITH_VERNIER"]
require "rblens/sidekiq"
require_relative "../gem/work"

RbLens.configure(dir: ENV.fetch("KEPT", "kept"), keep_if_slower_than: ENV.fetch("SLOW", nil))
RbLens.continuous(dir: "ring") if ENV["CONTINUOUS"]
ActiveJob::Base.queue_adapter = ENV.fetch("ADAPTER", "sidekiq").to_sym
ActiveJob::Base.logger = Logger.new(nil)
$stdout.sync = true

# Waits until `crowd` such jobs are running.
class PartJob
  include Sidekiq::Job

  ARRIVED = Queue.new

  def perform(part, crowd = 1, seconds = 0.05)
    ARRIVED << 1
    sleep 0.01 until ARRIVED.size >= crowd
    send(part, seconds)
    puts "finished #{part}"
  end
end

# Takes the GVL often, and briefly.
class PoliteJob
  include Sidekiq::Job

  def perform
    10.times { sleep 0.001 }
    HogJob::DONE << 1
  end
end

# Holds the GVL until the polite job is done.
class HogJob
  include Sidekiq::Job

  DONE = Queue.new

  def perform
    PoliteJob.set(profile: true).perform_async
    delta(0.01) while DONE.empty?
  end
end

# Raises.
class BrokenJob
  include Sidekiq::Job

  def perform
    gamma
    raise ArgumentError, "broken as planned"
  end
end

# Goes through ActiveJob.
class MailJob < ActiveJob::Base
  def perform(part)
    send(part)
    puts "finished mail #{part}"
  end
end
