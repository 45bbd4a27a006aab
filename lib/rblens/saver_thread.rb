# frozen_string_literal: true

module RbLens
  # A thread that saves profiles. It waits a moment for more, since each new Ruby thread holds a megabyte until the next
  # GC. It takes no lock that others take, so a trap handler may give it work.
  class SaverThread
    IDLE_SECONDS = 0.25

    IDLE = [] # rubocop:disable Style/MutableConstant -- Array#pop and #delete each give one to only one of two threads

    # Gives the work to an idle thread. Nil if there is none; a forked child has only dead ones.
    def self.reuse(work)
      saver = IDLE.pop
      saver = IDLE.pop while saver && !saver.alive?
      saver&.give(work)
    end

    def initialize(work)
      @work = work
      @ending = false
      @given = ConditionVariable.new
      @thread = Thread.new { run }
      @thread.name = "rblens"
    end

    def give(work)
      @work = work
      @given.signal
      self
    end

    def alive?
      @thread.alive?
    end

    def current?
      @thread == Thread.current
    end

    # Ends it once its work is done.
    def join(seconds)
      @ending = true
      @given.signal
      @thread.join(seconds)
    end

    private

    # A thread inherits its creator's interrupt mask, so the mask is reset. Its exceptions must not reach the program.
    def run
      Thread.handle_interrupt(Object => :immediate) do
        while (work = @work)
          @work = nil
          Session.safely(&work)
          await_work
        end
      end
    end

    def await_work
      IDLE << self
      Mutex.new.then { |lock| lock.synchronize { @given.wait(lock, IDLE_SECONDS) unless @ending || @work } }
      return if IDLE.delete(self)

      Thread.pass until @work # whoever took it is about to give it some
    end
  end
end
