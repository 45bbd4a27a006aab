# frozen_string_literal: true

# A fiber scheduler with timers, and with the waits of queues and mutexes.
class TimerScheduler
  def initialize
    @due = {}.compare_by_identity
    @blocked = {}.compare_by_identity
  end

  def fiber(&block)
    Fiber.new(blocking: false, &block).tap(&:resume)
  end

  def kernel_sleep(seconds = nil)
    block(nil, seconds)
  end

  # Ruby crashes if a fiber that waits on a queue is collected, so those are kept. One that sleeps for ever is not.
  def block(blocker, seconds = nil)
    @blocked[Fiber.current] = true if blocker
    @due[Fiber.current] = now + seconds if seconds
    Fiber.yield
  end

  def unblock(_blocker, fiber)
    @blocked.delete(fiber)
    @due[fiber] = 0
  end

  def io_wait(*)
    raise NotImplementedError
  end

  def fiber_interrupt(fiber, error)
    fiber.raise(error)
  end

  def run
    until @due.empty?
      IO.select(nil, nil, nil, [@due.values.min - now, 0].max)
      time = now
      @due.select { |_, due| due <= time }.each_key { |fiber| fiber.resume(true) if @due.delete(fiber) }
    end
  end

  private

  def now
    Process.clock_gettime(Process::CLOCK_MONOTONIC)
  end
end
