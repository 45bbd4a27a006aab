# frozen_string_literal: true

require_relative "saver_thread"

module RbLens
  # Saves a finished profile to the store and passes it to the callback, on temporary threads.
  module AsyncSaver
    MAX_PENDING = 16 # of writes, and of threads
    EXIT_TIMEOUT = 5 # seconds

    @writes = []
    @threads = []
    @exit_handler = false

    class << self
      # Returns the file's name and its write, a Native::Async, if there will be a file. It does not wait for the disk.
      def keep(settings, profile, about, name = nil)
        store = settings.store
        name ||= store&.name_for(about)
        write = store && Session.safely { start_write(store, name, profile, about) }
        if settings.on_profile || (write && !write.join(0))
          in_background(about) { call_back(settings.on_profile, profile, about, path_after(write, store, name)) }
        else
          path_after(write, store, name)
        end
        [name, write] if write
      end

      def wait
        return if defined?(Ractor) && Ractor.current != Ractor.main

        deadline = Process.clock_gettime(Process::CLOCK_MONOTONIC) + EXIT_TIMEOUT
        (@writes + @threads.reject(&:current?)).each do |work|
          work.join([deadline - Process.clock_gettime(Process::CLOCK_MONOTONIC), 0].max)
        end
      end

      def in_background(about, &work)
        return yield if @threads.any?(&:current?)

        Session.complain(dropped(about, "on_profile")) unless hand_over(work)
      end

      def in_background_or_now(&work)
        yield unless hand_over(work)
      end

      private

      # False if too many threads are at work. Interrupts are put off, since a thread that is reused waits for its work.
      def hand_over(work)
        wait_at_exit
        return true if Thread.handle_interrupt(Object => :never) { SaverThread.reuse(work) }

        @threads.select!(&:alive?)
        @threads.size < MAX_PENDING && (@threads << SaverThread.new(work))
      rescue ThreadError
        Thread.handle_interrupt(Object => :immediate) { Session.safely(&work) } # Ruby makes no thread as it exits.
        true
      end

      def dropped(about, slow)
        "the profile of #{about[:name].inspect} was dropped: #{MAX_PENDING} are still being saved. " \
          "Make #{slow} quicker, or keep fewer."
      end

      def start_write(store, name, profile, about)
        @writes.reject! { |write| write.join(0) }
        raise OutputError, dropped(about, "the disk") if @writes.size >= MAX_PENDING && about[:reason] != :asked

        store.write(name, profile, about).tap { |write| @writes << write unless write.join_briefly }
      end

      def path_after(write, store, name)
        return unless write

        Session.safely { store.finish(write) }
        File.join(store.directory, name) if write.succeeded?
      end

      def call_back(callback, profile, about, path)
        return unless callback

        arity = (callback.respond_to?(:arity) ? callback : callback.method(:call)).arity
        arity == 1 ? callback.call(profile) : callback.call(profile, about.merge(path: path))
      end

      # A job may run in an exit handler that comes after ours, and then our handler is registered again.
      def wait_at_exit
        return if @exit_handler

        @exit_handler = true
        Native.wait_before_exits(self)
        at_exit do
          @exit_handler = false
          wait
        end
      end
    end
  end
end
