# frozen_string_literal: true

module RbLens
  # Takes a finished profile to the directory and the callback. The threads that do so last only as long as that.
  module Keeper
    MAX_THREADS = 16
    EXIT_PATIENCE = 5 # seconds

    @threads = []
    at_exit { Keeper.wait }

    class << self
      # Returns the file's name, if there will be one. With `now` it is there by then.
      def keep(settings, profile, about, now: false)
        name = settings.store&.name_for(about)
        path = write(settings.store, name, profile) if now
        return path && name if now && !settings.on_profile

        in_background(about) do
          call_back(settings.on_profile, profile, about.merge(path: now ? path : write(settings.store, name, profile)))
        end
        name if path || !now
      end

      def wait
        deadline = Process.clock_gettime(Process::CLOCK_MONOTONIC) + EXIT_PATIENCE
        @threads.dup.each { |thread| thread.join([deadline - Process.clock_gettime(Process::CLOCK_MONOTONIC), 0].max) }
      end

      private

      def write(store, name, profile)
        Session.safely { store&.write(name, profile) }
      end

      def call_back(callback, profile, about)
        return unless callback

        arity = (callback.respond_to?(:arity) ? callback : callback.method(:call)).arity
        arity == 1 ? callback.call(profile) : callback.call(profile, about)
      end

      # A thread inherits what interrupts its maker was putting off, and must not take the program down with it.
      def in_background(about, &work)
        @threads.select!(&:alive?)
        if @threads.size >= MAX_THREADS
          return Session.complain("the profile of #{about[:name].inspect} was dropped: #{MAX_THREADS} are still " \
                                  "being saved. Make on_profile quicker, or keep fewer.")
        end

        thread = Thread.new { Thread.handle_interrupt(Object => :immediate) { Session.safely(&work) } }
        thread.name = "rblens"
        @threads << thread
      end
    end
  end
end
