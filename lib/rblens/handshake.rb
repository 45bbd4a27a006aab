# frozen_string_literal: true

module RbLens
  # Makes a Ruby that is sampled with eBPF wait for `rblens record`: before its program begins, until it is being
  # sampled, and after it has ended, until its last samples are named.
  module Handshake
    TIMEOUT = 4000 # halves of a millisecond

    class << self
      def around_program(directory)
        wait_for_sampler(directory)
        at_exit { wait_for_sampler(directory) }
      end

      private

      # Wakes `rblens record` through its FIFO, and waits until it removes the link. If it has exited, the open fails.
      def wait_for_sampler(directory)
        link = File.join(directory, "waiting-#{Process.pid}")
        File.open(File.join(directory, "handshake"), File::WRONLY | File::NONBLOCK) do |fifo|
          File.symlink("waiting", link)
          fifo.syswrite(".")
        end
        TIMEOUT.times { File.symlink?(link) ? sleep(0.0005) : break }
      rescue SystemCallError
        nil
      end
    end
  end
end
