# frozen_string_literal: true

require_relative "native_helper"

# Ruby and C frames come in the order in which they were called.
class NativeOrderTest < RbLensTest
  include NativeHelper

  JITS = [nil, *("--yjit" if YJIT), *("--zjit" if defined?(RubyVM::ZJIT))].freeze
  THROUGH = %w[Sandwich.through sandwich_through sandwich_call_back].freeze
  SANDWICH = ["Layers#outer", *THROUGH, "block in Layers#outer", "Layers#middle", *THROUGH, "block in Layers#middle",
              "Layers#inner", "Sandwich.work", "sandwich_work", "sandwich_burn"].freeze

  JITS.each do |jit|
    on_each_engine("ruby_and_c_alternate#{jit&.sub("--", "_with_")}") do
      from = extension(File.join(WORKLOADS, "sandwich/sandwich.c"))
      # The JITs compile at the first call, and compiling must not count as time in the Ruby-C-Ruby stack.
      ruby = ["-I#{from}", *jit, *("#{jit}-call-threshold=1" if jit)]
      program = { file: File.join(WORKLOADS, "sandwich/run.rb"), ruby: ruby, env: { "WORKLOAD_SECONDS" => "1" } }
      recorded = record("--native", "--mode", "cpu", "--interval", "250us", **program)
      filters = jit ? %w[--ignore jit::|jit_] : []
      assert_mostly SANDWICH, recorded, *filters, least: 0.97
      right = shares_from(recorded, SANDWICH.first, *filters).select { |names, _| in_order?(names) }
      assert_operator right.values.sum, :>=, 0.995
    end
  end

  on_each_engine("threads_and_fibers_have_their_own") do
    recorded = record_native(<<~RUBY)
      def in_thread; Specimen.burn(0.2); end
      def in_fiber; [1].each { Specimen.without_gvl(0.3) }; end
      Thread.new { in_thread }.join
      Fiber.new { in_fiber }.resume
    RUBY
    assert_mostly %w[Object#in_thread Specimen.burn burn specimen_burn], recorded
    unlocked = shares_from(recorded, "Object#in_fiber", "--state", "native").max_by(&:last).first
    assert_equal ["Specimen.without_gvl", "without_gvl", "specimen_unlocked", "specimen_burn", "specimen_inlined"],
                 unlocked.grep(/specimen|\Awithout_gvl/i)
    assert_operator share_of(recorded, "(truncated)"), :<, 0.02
  end

  private

  # A few samples fall on the way in or out, and have only the first layers.
  def in_order?(names)
    rest = names.drop(names.zip(SANDWICH).take_while { |found, expected| found == expected }.size)
    (rest & [*SANDWICH, "(truncated)", "(lost)"]).empty?
  end
end
