# frozen_string_literal: true

module RbLens
  # A recording's stacks, frames and functions, as Vernier's tables. Indexes count from 0.
  class VernierStackTable
    Frame = Struct.new(:idx, :label, :filename, :line)
    Stack = Struct.new(:idx, :frames)

    # See Native.samples.
    def initialize(frames, stacks)
      functions = {}
      @frame_funcs = frames.map do |name, file, first_line|
        functions[[name.scrub, file&.scrub || "<cfunc>", first_line]] ||= functions.size
      end
      @functions = functions.keys
      @frames = frames.each_with_index.map do |frame, idx|
        Frame.new(idx, *@functions[@frame_funcs[idx]].first(2), frame.last)
      end
      @stacks = stacks.unpack("L*")
    end

    def stack_count
      @stacks.size / 2
    end

    def stack_parent_idx(idx)
      @stacks[2 * idx] - 1 unless @stacks[2 * idx].zero?
    end

    def stack_frame_idx(idx)
      @stacks[(2 * idx) + 1] - 1
    end

    def frame_func_idx(idx)
      @frame_funcs[idx]
    end

    def func_name(idx)
      @functions[idx][0]
    end

    def func_filename(idx)
      @functions[idx][1]
    end

    def func_first_lineno(idx)
      @functions[idx][2]
    end

    # Its frames are leaf first.
    def stack(idx)
      found = Stack.new(idx, [])
      while idx
        found.frames << @frames[stack_frame_idx(idx)]
        idx = stack_parent_idx(idx)
      end
      found
    end

    def to_h
      { stack_table: { parent: Array.new(stack_count) { |idx| stack_parent_idx(idx) },
                       frame: Array.new(stack_count) { |idx| stack_frame_idx(idx) } },
        frame_table: { func: @frame_funcs.dup, line: @frames.map(&:line) },
        func_table: %i[name filename first_line].each_with_index.to_h do |key, column|
          [key, @functions.map { |function| function[column] }]
        end }
    end

    def inspect
      "#<#{self.class} #{stack_count} stacks>"
    end
  end
end
