# Leaks objects of a different class through each kind of root. The test knows each one's holder.
COUNT = 300

module Audit
  SEEN = []
  HIDDEN = {}
  private_constant :HIDDEN

  def self.hide(key, value)
    HIDDEN[key] = value
  end
end

class Registry
  @entries = []
  @@shared = []

  class << self
    attr_reader :entries

    def shared
      @@shared
    end
  end
end

class Cache
  attr_reader :items

  def initialize
    @name = "cache"
    @items = {}
  end
end

def make_closure
  seen = []
  ->(object) { seen << object }
end

class Widget
  log = []
  define_method(:log) { |object| log << object }
end

def leak(name)
  kind = Object.const_set(name, Class.new)
  COUNT.times { |index| yield kind.new, index }
end

def in_thread
  done = Queue.new
  Thread.new do
    yield
    done << true
    sleep
  end
  done.pop
end

def leak_through_each_root
  leak(:InConstant) { |object| Audit::SEEN << object }
  leak(:InPrivateConstant) { |object, index| Audit.hide("secret-#{index}", object) }
  leak(:InGlobal) { |object| ($leaked ||= []) << object }
  leak(:InClassIvar) { |object| Registry.entries << object }
  leak(:InClassVariable) { |object| Registry.shared << object }
  $cache = Cache.new
  leak(:InIvar) { |object, index| $cache.items[index] = object }
  Object.const_set(:HOOK, make_closure)
  leak(:InClosure) { |object| HOOK.call(object) }
  leak(:InMethod) { |object| Widget.new.log(object) }
  leak(:InFiberLocal) { |object| (Thread.current[:recent] ||= []) << object }
  in_thread { leak(:InOtherThread) { |object| (Thread.current[:theirs] ||= []) << object } }
  in_thread do
    Thread.current.thread_variable_set(:pending, [])
    leak(:InThreadVariable) { |object| Thread.current.thread_variable_get(:pending) << object }
  end
  $fiber = Fiber.new do
    leak(:InSuspendedFiber) { |object| (Thread.current[:paused] ||= []) << object }
    Fiber.yield
  end
  $fiber.resume
  leak(:InStorage) { |object| (Fiber[:stored] ||= []) << object } if Fiber.respond_to?(:[])
  Object.const_set(:JOBS, Queue.new)
  leak(:InQueue) { |object| JOBS << object }
  Object.const_set(:ROUTES, Array.new(40) { Cache.new })
  leak(:InNested) { |object, index| ROUTES[7].items[index] = object }
end

def leak_on_a_stack(done)
  kind = Object.const_set(:OnStack, Class.new)
  local = []
  local << kind.new while local.size < COUNT
  done << true
  sleep
end

GC.auto_compact = true if GC.respond_to?(:auto_compact=)
leak_through_each_root
done = Queue.new
Thread.new(done, &method(:leak_on_a_stack))
done.pop
GC.compact
