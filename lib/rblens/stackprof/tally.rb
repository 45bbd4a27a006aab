# frozen_string_literal: true

module RbLens
  # Builds stackprof's result hash from samples.
  class StackProfTally
    BLOCK = /\Ablock (?:\(\d+ levels\) )?in (?!<)/.freeze
    LOST_FRAME = "(lost)"
    GC_STATE = 4
    CALLEE_LIMIT = 1 << 31

    # Times are in microseconds.
    Run = Struct.new(:stack, :samples, :start, :length, :kind) # rubocop:disable Lint/StructNewOverride

    def initialize
      @stacks = Native::StackProfStacks.new
      @ids = {}
      @methods = {}
      @counts = Hash.new(0)
      @runs = []
      @recordings = []
      @missed = @gc = @carry = @last_id = 0
      @sample_id = id_of("StackProf.sample", nil, nil)
      @began = now
    end

    def begin_run(options, interval)
      @options = options
      @interval = interval
      @started = now
    end

    def add_current_stack
      stack = @stacks.add_current(@sample_id) do |name, file, line|
        id_of(name, file, line) unless file ? file.start_with?("#{Extension::LIB}/rblens/") : name.include?("RbLens::")
      end
      add_run(Run.new(stack, 1, now, 0))
    end

    def add_recording(bytes)
      @recordings << [bytes, @interval * (@options[:mode] == :object ? 1 : 1000), @started]
    end

    # Counts the recordings. That may take long, so it can be interrupted, and the next call does what is left.
    def digest
      while (recording = @recordings.first)
        runs, carry = runs_of(*recording)
        Thread.handle_interrupt(Object => :never) do
          next unless @recordings.first.equal?(recording) # another thread has counted it

          @recordings.shift
          @carry = carry
          runs.each { |run| add_run(run) }
        end
      end
    end

    def result
      digest
      { version: 1.2, mode: @options[:mode], interval: @options[:interval], samples: @counts.values.sum,
        gc_samples: @gc, missed_samples: @missed, metadata: @options[:metadata] || {}, frames: frames,
        **(@options[:raw] && @runs.any? ? raw : {}) }
    end

    private

    def now
      Process.clock_gettime(Process::CLOCK_MONOTONIC, :microsecond)
    end

    # See Native.samples. A sample of ours counts once for each whole interval that ended within it.
    def runs_of(bytes, unit, started)
      frames, packed, samples = Native.samples(bytes).tap(&:join_briefly).value
      stacks = add_stacks(packed, frames)
      carry = @carry
      runs = samples.filter_map do |sample|
        stack, weight, start, length, state, leaf = sample
        count, carry = (carry + weight).divmod(unit)
        kind = kind_of(frames[leaf - 1], state)
        Run.new(stacks[stack], count, started + (start / 1000), length / 1000, kind) if count.positive?
      end
      [runs, carry]
    end

    def add_stacks(packed, frames)
      @stacks.add_packed(packed, frames.flat_map { |name, file, first, line| [id_of(name, file, first), line] })
    end

    def kind_of(leaf, state)
      leaf.first == LOST_FRAME ? :lost : (:gc if state == GC_STATE)
    end

    # Without `raw` the memory must not grow with time: a middleware may never read its results.
    def add_run(run)
      return @missed += run.samples if run.kind == :lost
      return if run.kind == :gc && @options[:ignore_gc]

      @gc += run.samples if run.kind == :gc
      @counts[run.stack] += run.samples
      @runs << run if @options[:raw]
    end

    # stackprof does not tell a block from its method.
    def id_of(name, file, line)
      name = name.scrub.sub(BLOCK, "")
      shown = file&.scrub || (name.start_with?("(") ? "" : "<cfunc>")
      id = @ids[[name, shown]] ||= (@last_id += 1).tap { |fresh| @methods[fresh] = { name: name, file: shown } }
      @methods[id][:line] = [@methods[id][:line], line].compact.min if file
      id
    end

    # The hottest stack's frames come first. The earliest sample may be of the profiler's own start.
    def frames
      counts = [@counts.max_by(&:last)].compact.to_h.merge(@counts).flatten
      found = @stacks.count_methods(counts).to_h do |id, total, own|
        [id, @methods[id].merge(total_samples: total, samples: own)]
      end
      add_edges_and_lines(found, counts) unless @options[:aggregate] == false
      found
    end

    def add_edges_and_lines(frames, counts)
      lines, calls = @stacks.count_lines_and_calls(counts)
      calls.each { |key, count| (frames[key / CALLEE_LIMIT][:edges] ||= {})[key % CALLEE_LIMIT] = count }
      lines.each { |id, line, total, own| (frames[id][:lines] ||= {})[line] = [total, own] }
    end

    def raw
      index = 0
      runs = @runs.sort_by { |run| (run.start * @runs.size) + (index += 1) }
      methods, lines = @stacks.unfold(stacks_and_counts(runs))
      times = timestamps(runs)
      before = @began
      deltas = times.map { |time| [time - before, 1].max.tap { before = time } }
      { raw: methods, raw_lines: lines, raw_sample_timestamps: times, raw_timestamp_deltas: deltas }
    end

    def stacks_and_counts(runs)
      runs.each_with_object([]) do |run, list|
        list[-2] == run.stack ? list[-1] += run.samples : list.push(run.stack, run.samples)
      end
    end

    def timestamps(runs)
      runs.each_with_object([]) do |run, times|
        1.upto(run.samples) { |nth| times << (run.start + (run.length * nth / run.samples)) }
      end.sort!
    end
  end
end
