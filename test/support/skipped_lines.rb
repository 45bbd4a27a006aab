# frozen_string_literal: true

require_relative "engine_helper"

# A line that is jumped over has no time, though the pc passes its end.
module SkippedLines
  include EngineHelper

  SKIPPING = <<~RUBY
    def work(count,
             step = count.abs) # never
      if count < 0
        count = count.abs # never
      end
      half = if count >= 0
               count / 2
             else
               count.abs # never
             end
      case count & 1
      when 2
        half = count.abs # never
      when 0, 1
        half += step
      end
      until count >= 0
        count += 1 # never
      end
      half
    end
    stop = Time.now + 0.7
    while Time.now < stop
      i = 0
      work(i += 1, 1) while i < 50_000
    end
  RUBY

  def assert_skipped_lines_have_no_time(*options)
    work = function(record("--interval", "250us", *options, code: SKIPPING).report, "Object#work")
    never = SKIPPING.lines.each_index.select { |index| SKIPPING.lines[index].include?("# never") }
    assert_empty(work["lines"].keys & never.map { |index| (index + 1).to_s })
    timing { assert_operator work["lines"].values.sum, :>, 0.7 * work["total"] }
  end
end
