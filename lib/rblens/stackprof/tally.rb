# frozen_string_literal: true

module RbLens
  # Builds stackprof's result hash from samples.
  class StackProfTally
    BLOCK = /\Ablock (?:\(\d+ levels\) )?in (?!<)/.freeze
    GC_FRAME = "(garbage collection)"
    LOST_FRAME = "(lost)"

    # Frames are leaf first, each a name, a file, its first line and its current line. Times are in microseconds.
    # `key` stands for the frames, and is quicker to compare.
    Run = Struct.new(:frames, :samples, :start, :length, :key) # rubocop:disable Lint/StructNewOverride

    def initialize
      @runs = []
      @by_key = {}
      @frame_numbers = {}
      @recordings = []
      @missed = 0
      @carry = 0
      @began = now
    end

    def begin_run(options)
      @options = options
      @started = now
    end

    # The frames up to StackProf.sample are ours.
    def add_backtrace(frames)
      outside = frames.drop_while { |_, file| file.nil? || file.start_with?(Extension::LIB) }
      stack = [["StackProf.sample", nil, nil, 0], *outside]
      key = stack.map { |frame| number_of(frame) }.pack("w*") unless @options[:raw]
      add_run(Run.new(stack, 1, now, 0, key))
    end

    def add_recording(bytes)
      @recordings << [bytes, @options, @started]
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
      @runs = @runs.each_with_index.sort_by { |run, index| [run.start, index] }.map(&:first)
      @ids = {}
      @frames = {}
      sums = @runs.each_with_object(Hash.new(0).compare_by_identity) { |run, sum| sum[run.frames] += run.samples }
      sums.each { |frames, count| add_stack(frames, count) }
      heading.merge(frames: @frames, **(@options[:raw] && @runs.any? ? raw : {}))
    end

    private

    def now
      Process.clock_gettime(Process::CLOCK_MONOTONIC, :microsecond)
    end

    # See Native.samples. A sample of ours counts once for each whole interval that ended within it.
    def runs_of(bytes, options, started)
      frames, stacks, samples = Native.samples(bytes).tap(&:join_briefly).value
      unit = options[:interval] * (options[:mode] == :object ? 1 : 1000)
      known = unfolder(frames, stacks)
      carry = @carry
      runs = samples.filter_map do |stack, weight, start, length|
        count, carry = (carry + weight).divmod(unit)
        Run.new(known[stack][0], count, started + (start / 1000), length / 1000, known[stack][1]) if count.positive?
      end
      [runs, carry]
    end

    # A Hash that gives a stack's frames and their key.
    def unfolder(frames, stacks)
      numbers = frames.map { |frame| number_of(frame) }
      Hash.new do |cache, leaf|
        ids = []
        stack = leaf
        until stack.zero?
          stack, id = stacks[stack]
          ids << id
        end
        cache[leaf] = [ids.map { |frame| frames[frame] }, ids.map { |frame| numbers[frame] }.pack("w*")]
      end
    end

    def number_of(frame)
      @frame_numbers[frame] ||= @frame_numbers.size
    end

    def gc?(run)
      run.frames.first(2).any? { |name, _| name == GC_FRAME }
    end

    def add_run(run)
      if run.frames.first.first == LOST_FRAME
        @missed += run.samples
      elsif !(@options[:ignore_gc] && gc?(run))
        @options[:raw] ? @runs << run : merge_run(run)
      end
    end

    # Without `raw` the memory must not grow with time: a middleware may never read its results.
    def merge_run(run)
      same = @by_key[run.key]
      same ? same.samples += run.samples : @runs << (@by_key[run.key] = run)
    end

    def heading
      { version: 1.2, mode: @options[:mode], interval: @options[:interval], samples: @runs.sum(&:samples),
        gc_samples: @runs.select { |run| gc?(run) }.sum(&:samples), missed_samples: @missed,
        metadata: @options[:metadata] || {} }
    end

    # stackprof does not tell a block from its method.
    def id_of(frame)
      (@known ||= {}.compare_by_identity)[frame] ||= begin
        name, file, line = frame
        name = name.scrub.sub(BLOCK, "")
        id = @ids[[name, file]] ||= @ids.size + 1
        found = @frames[id] ||= new_frame(name, file)
        found[:line] = [found[:line], line].compact.min if file
        id
      end
    end

    def new_frame(name, file)
      { name: name, file: file&.scrub || (name.start_with?("(") ? "" : "<cfunc>"), total_samples: 0, samples: 0 }
    end

    # As in stackprof, recursion counts once in a total, but each time in edges and lines.
    def add_stack(frames, count)
      ids = frames.map { |frame| id_of(frame) }
      ids.uniq.each { |id| @frames[id][:total_samples] += count }
      @frames[ids.first][:samples] += count
      return if @options[:aggregate] == false

      ids.each_cons(2) { |callee, caller| add_edge(@frames[caller], callee, count) }
      ids.each_with_index { |id, depth| add_line(@frames[id], frames[depth].last, count, depth.zero? ? count : 0) }
    end

    def add_edge(frame, callee, count)
      edges = frame[:edges] ||= {}
      edges[callee] = edges.fetch(callee, 0) + count
    end

    def add_line(frame, line, total, own)
      return unless line.positive?

      sums = (frame[:lines] ||= {})[line] ||= [0, 0]
      sums[0] += total
      sums[1] += own
    end

    def raw
      like = @runs.chunk_while { |before, after| before.frames == after.frames }
      times = timestamps
      { raw: encode(like) { |frame| id_of(frame) }, raw_lines: encode(like, &:last), raw_sample_timestamps: times,
        raw_timestamp_deltas: [@began, *times].each_cons(2).map { |before, after| [after - before, 1].max } }
    end

    def encode(groups, &item)
      groups.flat_map { |runs| [runs[0].frames.size, *runs[0].frames.reverse.map(&item), runs.sum(&:samples)] }
    end

    def timestamps
      @runs.flat_map { |run| (1..run.samples).map { |nth| run.start + (run.length * nth / run.samples) } }.sort
    end
  end
end
