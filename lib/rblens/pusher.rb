# frozen_string_literal: true

require "rbconfig" # which Ruby 3.4's resolv uses without loading it
require "net/http"
require "time"

module RbLens
  # Uploads a store's segments, on a thread that holds the GVL only for Net::HTTP's own work.
  class Pusher
    IDLE = 1 # seconds between polls of the store
    LAST_TIMEOUT = 2 # for what is left at the end, unless the receiver is failing
    FAILING = 2 # failures in a row; a single one may be caused by its segment
    CUT_OFF = [0, 0, "it was cut off"].freeze
    CUT_OFF_TIMEOUT = 0.2 # for the disk, as the thread is killed

    def initialize(directory, receiver)
      @directory = directory
      @receiver = receiver
      @thread = nil
      Native::UploadQueue.new(directory, receiver) # raises if the receiver's URL or credentials are wrong
      URI(receiver)
    rescue URI::InvalidURIError
      raise UsageError, "push is not a URL. Give one such as http://pyroscope:4040."
    end

    # Starts the thread. It is called again in a forked child, which has lost the thread.
    def start
      return if @thread&.alive?

      @ending = false
      @failures = 0
      queue = Native::UploadQueue.new(@directory, @receiver)
      @thread = Thread.new { Thread.handle_interrupt(Object => :immediate) { run(queue) } }
      @thread.name = "rblens"
      @thread.thread_variable_set(:fork_safe, true) # or Puma warns of the thread
    end

    def finish
      @ending = true
      @thread.wakeup.join(LAST_TIMEOUT) if @failures < FAILING
    rescue ThreadError
      nil # It has ended already.
    ensure
      @thread.kill
    end

    private

    def run(queue)
      loop do
        last = @ending
        wait = Session.safely { send_next(queue) } || IDLE
        break if last && wait.positive?

        sleep(wait) if wait.positive? && !@ending
      end
    end

    # Returns how long to wait, or nil if there was nothing to send. An interrupted payload is queued again.
    def send_next(queue)
      payload = value_of(queue.next)
      wait = payload && value_of(queue.on_response(*post(*payload)))
      answered = true
      @failures = wait.positive? ? @failures + 1 : 0 if wait
      wait
    ensure
      queue.on_response(*CUT_OFF).join(CUT_OFF_TIMEOUT) unless answered
    end

    def value_of(call)
      result, warning = call.value
      Session.complain(warning) if warning
      result
    end

    def post(url, body)
      uri = URI(url)
      fields = Native::UploadQueue.headers(@receiver).split("\0").to_h { |line| line.split(": ", 2) }
      timeout = Native::UploadQueue::REQUEST_TIMEOUT
      limits = { open_timeout: Native::UploadQueue::CONNECT_TIMEOUT, read_timeout: timeout, write_timeout: timeout }
      Net::HTTP.start(uri.hostname, uri.port, use_ssl: uri.scheme == "https", **limits) do |http|
        # Leaving the block closes the connection, so the rest of a long response is never read.
        http.request_post(uri.request_uri, body, fields) do |answer|
          return [answer.code.to_i, retry_after(answer), start_of(answer)]
        end
      end
    rescue StandardError => e
      [0, 0, e.message]
    end

    # The status still counts if the body cannot be read.
    def start_of(answer)
      text = "".b
      answer.read_body { |part| break if (text << part.b).size >= Native::UploadQueue::RESPONSE_SIZE }
      text
    rescue StandardError
      text
    end

    def retry_after(answer)
      value = answer["retry-after"].to_s
      (value.match?(/\A\d+\z/) ? value.to_i : (Time.httpdate(value) - Time.now).ceil).clamp(0, 2**30)
    rescue ArgumentError
      0
    end
  end
end
