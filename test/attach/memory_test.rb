# frozen_string_literal: true

require_relative "attach_helper"

# The memory counters that can be read from outside.
class AttachMemoryTest < RbLensTest
  include AttachHelper

  def test_rss_and_gcs_are_followed_from_outside
    target = start(<<~RUBY)
      GC.disable; before = GC.stat(:major_gc_count); ready; gets
      @a = "x" * 50_000_000; GC.enable; 3.times { GC.start }; GC.disable
      File.write(#{scratch("majors").dump}, GC.stat(:major_gc_count) - before); sleep
    RUBY
    while_attached(target.pid, "--duration", "1500ms") { target.io.puts }
    memory = report("out.rbl")["memory"].first
    assert_equal [target.pid, nil], memory.values_at("pid", "heap_slots")
    timing do
      assert_equal File.read(scratch("majors")).to_i, memory["major_gcs"]
      assert_in_delta 5e7, memory["rss"] - memory["timeline"]["rss"].first, 5e6
    end
  end
end
