# Fibers wait in a scheduler, on several threads, and many are collected as they wait. A profiler crashes if it reads
# the stack of one that is gone, and changes the program if it keeps them alive.
if RUBY_VERSION < "3.1"
  puts "skip: it has no fiber scheduler"
  exit
end
require_relative "../support/timer_scheduler"

def nested(depth, &block)
  depth.zero? ? block.call : nested(depth - 1, &block)
end

def serve(count)
  Fiber.set_scheduler(TimerScheduler.new)
  queue = Queue.new
  total = 0
  count.times do |n|
    Fiber.schedule { nested(n % 40) { 20.times { sleep 0.001 * (n % 3) } }.then { queue << n } }
    Fiber.schedule { nested(10) { queue.pop }.then { |value| total += value } }
    Fiber.schedule { nested(20) { sleep } }
    Fiber.new { nested(5) { Fiber.yield } }.resume
  end
  Fiber.schedule { 3.times { sleep(0.005).then { GC.start } } }
  Fiber.scheduler.run
  Fiber.set_scheduler(nil)
  total
end

4.times do
  totals = Array.new(2) { Thread.new { serve(100) } }.map(&:value) << serve(100)
  abort "the fibers gave #{totals}" unless totals.uniq == [(0...100).sum]
end
GC.start
alive = ObjectSpace.each_object(Fiber).count
abort "#{alive} fibers were kept alive" if alive > 400
puts "ok"
