# Raises all the time: from Ruby and from C, in threads, fibers, finalizers and a child, under ever new stacks and
# classes, and at the very end of the stack. A profiler's hook must leave each exception, and $!, as they were.
def fails(error)
  raise error, "mine"
rescue error => e
  abort "the exception changed" unless e.equal?($!) && e.message == "mine" && e.backtrace_locations[0].lineno == 4
end

def wander(bits, &block)
  return block.call if bits < 2
  return wander(bits >> 1, &block) if bits.odd?

  wander(bits >> 1, &block)
end

# Each level passes through C, so the native stack fills too.
def plunge(depth)
  Integer("x", exception: (depth % 64).zero?)
rescue ArgumentError
  nil
ensure
  [1].each_entry { plunge(depth + 1) }
end

def overflows?
  plunge(0)
rescue SystemStackError
  true
end

abort "no overflow" unless Fiber.new { overflows? }.resume && Thread.new { overflows? }.value
threads = Array.new(3) { Thread.new { 5000.times { fails(KeyError) } } }
child = fork { exit!(5000.times { fails(IOError) } == 5000) }
10_000.times { |n| wander(n) { fails(TypeError) } }
500.times { fails(Class.new(StandardError)) }
200.times { Fiber.new { fails(RangeError) }.resume }
200.times { ObjectSpace.define_finalizer(Object.new, proc { fails(NameError) }) }
GC.start
threads.each(&:join)
abort "the child failed" unless Process.wait2(child).last.success?
puts "ok"
