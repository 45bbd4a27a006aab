# frozen_string_literal: true

module RbLens
  # Turns a recording's threads and samples into the Hash that is Vernier's Result#threads.
  class VernierThreads
    # By rblens's state: 1 is idle, 2 waits for the GVL, and 0 runs.
    CATEGORIES = [0, 0, 2, 1, 0].freeze

    # sentry-ruby reads timestamps but not weights, so a long sample is split. That adds at most about this many
    # samples to the thread that started the profile, and to each other.
    STARTER_SPLITS = 30_000
    OTHER_SPLITS = 10

    # Call it as the profile stops, while the threads can still be told by their native ids.
    def initialize(starter, meta)
      @meta = meta
      @starter = starter
      @live = Thread.method_defined?(:native_thread_id) ? Thread.list.group_by(&:native_thread_id) : {}
    end

    # See Native.samples.
    def to_h(samples, threads)
      by_thread = samples.group_by(&:last)
      last_with_tid = threads.each_with_index.to_h { |(_, tid), index| [tid, index] }
      threads.each_with_index.to_h do |(name, tid, main, start), index|
        info = { name: name.scrub, tid: tid, is_main: main, is_start: start, started_at: @meta[:started_at] }
        key = key_of(main, start, (tid if last_with_tid[tid] == index)) || -(index + 1)
        [key, info.merge!(columns(by_thread.fetch(index, []), start ? STARTER_SPLITS : OTHER_SPLITS))]
      end
    end

    private

    # The key is the Thread's object_id, where the Thread is known. Ruby reuses native threads, and may share them.
    def key_of(main, start, tid)
      return @starter.object_id if start
      return Thread.main.object_id if main

      live = @live.fetch(tid || 0, [])
      live.first.object_id if live.one? && ![@starter, Thread.main].include?(live.first)
    end

    def columns(samples, splits)
      rows = @meta[:interval] ? ticks(samples, splits) : samples.map { |stack, bytes| [stack - 1, bytes, 0, 0] }
      %i[samples weights timestamps sample_categories].each_with_index.to_h do |key, column|
        [key, rows.map { |row| row[column] }]
      end
    end

    # A weight is the number of whole intervals that ended within the sample.
    def ticks(samples, splits)
      unit = @meta[:interval] * 1000
      step = (samples.sum { |_, weight| weight } / unit / splits) + 1
      carry = 0
      samples.flat_map do |stack, weight, start, length, state|
        count, carry = (carry + weight).divmod(unit)
        parts(count, step).map do |first, size|
          [stack - 1, size, @meta[:started_at] + start + (length * first / count), CATEGORIES[state]]
        end
      end
    end

    # The first tick and the size of each part. The last tick is a part of its own, to show when the sample ended.
    def parts(count, step)
      return [] if count.zero?

      (0...(count - 1)).step(step).map { |first| [first, [step, count - 1 - first].min] } << [count - 1, 1]
    end
  end
end
