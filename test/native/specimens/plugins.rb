# frozen_string_literal: true

# Loads two libraries in turn, each where the other has just been, while other threads allocate and fork.
require "specimen"

def alpha(path)
  Specimen.plugin(path, 3, true)
end

def omega(path)
  Specimen.plugin(path, 3, true)
end

first, second = %w[alpha omega].map { |name| File.join(ENV.fetch("PLUGINS"), "lib#{name}.so") }
stop = Time.now + 1.5
other = Thread.new do
  until Time.now > stop
    Array.new(5000) { "x" * 1000 }
    Process.wait(fork { exit!(alpha(first) == 3) })
    abort "a child failed" unless Process.last_status.success?
  end
end
(abort "an exception went astray" unless alpha(first) == 3 && omega(second) == 3) until Time.now > stop
other.join
puts "ok"
