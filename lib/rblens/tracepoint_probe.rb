# frozen_string_literal: true

module RbLens
  # Watches one method of a library, with TracePoints on that method alone. Unlike a MethodHook it adds no frame to a
  # backtrace, which a test suite would print.
  class Probe
    IVAR = Kernel.instance_method(:instance_variable_get)
    CLASS = Kernel.instance_method(:class)

    # The traced method's first argument.
    def self.argument(event)
      event.binding.local_variable_get(event.parameters.dig(0, 1))
    end

    # The first of `names` that the owner has is traced. As it is called, `enter` gets the TracePoint and the value
    # of the call around it, and returns a value or nil. However the call ends, `leave` gets that and the TracePoint.
    def initialize(*names, singleton: false, enter: proc { true }, leave: ->(scope, _event) { scope.close })
      @names = names
      @singleton = singleton
      @enter = enter
      @leave = leave
      @open = {}.compare_by_identity # by fiber: an entry for each call that has not ended
    end

    # Returns false, and does nothing, unless `owner` has the method.
    def install(owner)
      owner = owner.singleton_class if @singleton
      name = @names.find { |each| owner.method_defined?(each, false) || owner.private_method_defined?(each, false) }
      method = name && MethodHook.own_method(owner, name)
      return false unless method

      @traces = [TracePoint.new(:call) { |event| called(event) }, TracePoint.new(:return) { |event| returned(event) }]
      @traces.each { |trace| trace.enable(target: method) }
    end

    private

    # A library of another version may lack what a probe reads. A timeout of the program's is not rescued.
    def called(event)
      calls = (@open[Native.fiber] ||= []) << nil
      calls[-1] = @enter.call(event, calls[-2]) if Native.active?
    rescue NameError, TypeError, ArgumentError, EncodingError
      nil
    end

    def returned(event)
      calls = @open[Native.fiber]
      state = calls&.pop
      @open.delete(Native.fiber) if calls && calls.empty?
      @leave.call(state, event) if state
    rescue NameError, TypeError, ArgumentError, EncodingError
      nil
    end
  end
end
