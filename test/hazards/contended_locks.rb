# Threads wait for locks that are made, passed on and collected all the time, and some are killed as they wait. A
# profiler crashes if it reads a lock, or a holder, that is gone.
require "monitor"

40.times do |round|
  lock = round.even? ? Mutex.new : Monitor.new
  count = 0
  threads = Array.new(8) do
    Thread.new { 5.times { Fiber.new { lock.synchronize { sleep(0.0002).then { count += 1 } } }.resume } }
  end
  threads.each(&:join)
  abort "the lock let #{count} of 40 through" unless count == 40

  lock.synchronize do
    waiter = Thread.new { lock.synchronize { abort "a held lock was taken" } }
    Thread.pass until waiter.stop?
    GC.start
    waiter.kill.join
  end
end
puts "ok"
