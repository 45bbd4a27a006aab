# Holds objects in every way while threads, fibers, forks, GC.stress and compaction run, with values that are hard to
# look at. A profiler that walks the heap, and follows a stale reference or calls a method, crashes or aborts.
class Shy < BasicObject
  def initialize(inner)
    @inner = inner
  end

  def method_missing(name, *) # rubocop:disable Style/MissingRespondToMissing
    ::Kernel.abort "#{name} was called"
  end
end

def compact
  GC.compact
rescue NotImplementedError
  GC.start
end

def odd_values(round)
  varied = Object.new
  12.times { |index| varied.instance_variable_set("@v#{round}_#{index}", [index]) }
  text = "text #{round} " * 800
  text.instance_variable_set(:@note, [round])
  [Shy.new([round]), varied, text, text[1..], Class.new { const_set(:LIST, [round]) }.new, binding, method(:compact),
   [1, 2].each.tap(&:next), Hash.new { |_, key| [key, round] }.compare_by_identity, Array.new(600, text).drop(1),
   ObjectSpace::WeakMap.new.tap { |map| map[varied] = text }, "a#{round}".match(/a/), Fiber.new { round }]
end

GC.auto_compact = true if GC.respond_to?(:auto_compact=)
KEPT = []
LOG = +""
stop = false
parked = Queue.new
threads = Array.new(3) do |number|
  Thread.new do
    Thread.current.thread_variable_set(:values, odd_values(number))
    fiber = Fiber.new { loop { Fiber.yield(Thread.current[:"local#{rand(40)}"] = odd_values(number)) } }
    (fiber.resume && sleep(0.002)) until stop
    parked.pop
  end
end
6.times do |round|
  KEPT << Array.new(20) { odd_values(round) }
  KEPT.shift if round.odd?
  LOG << ("x" * 5000)
  compact
  GC.stress = true
  KEPT.last << [round]
  GC.stress = false
  sleep 0.1
end
stop = true
# Ruby 3.4's forked child hangs if another thread was just beginning or ending a sleep.
sleep 0.01 until parked.num_waiting == threads.size
sleep 0.05
children = Array.new(2) { |round| fork { (KEPT << odd_values(round)) && compact && exit!(0) } }
abort "a child failed" unless children.all? { |pid| Process.wait2(pid).last.success? }
abort "the values broke" unless KEPT.size == 3 && LOG.size == 30_000 && KEPT.last.last == [5]
puts "ok"
