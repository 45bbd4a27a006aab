# frozen_string_literal: true

require_relative "outcome"

module RbLens
  # A directory of kept profiles, under a cap on their size. Processes may share it. No file with another sort of name
  # is ever read or deleted.
  class Store
    NAME = /\A(\d{8}T\d{6}\.\d{3}Z)-(\d+)-\h{8}-(\d+)ms-([a-z]+)-([a-z]+)-([\w-]*)\.rbl\z/.freeze
    MAX_TITLE = 80
    MAX_VALUE = 1024 # bytes, of each value in a summary
    BATCH = 2000 # summaries for one native thread to read

    # `mode` is nil for a damaged file. Those of earlier releases have no `status` and no `error`.
    Entry = Struct.new(:file, :time, :pid, :milliseconds, :reason, :kind, :name, :mode, :status, :error, :id, :bytes) do
      def failed?
        !error.nil? || status.to_i >= 500
      end
    end

    @caps = {}
    @listed = {}

    class << self
      # By directory, the entries of its last listing. A file never changes, so it is read once.
      attr_reader :listed

      # A directory has one cap. Without `given`, the last cap that was given for the directory applies.
      def cap(directory, given)
        given ? @caps[directory] = given : @caps.fetch(directory, Native::STORE_SIZE)
      end
    end

    attr_reader :directory

    # `max_size` may be nil.
    def initialize(directory, max_size)
      @directory = directory
      @max_size = max_size && Store.cap(directory, max_size)
      @unchecked = 0 # bytes added since the last pruning
      @room = 0 # bytes that may be added between two prunings
    end

    # Of a job's or a route's name only letters and digits are left, so no name can escape the directory.
    def name_for(about)
      title = about.fetch(:name).to_s.b.gsub(/\W+/, "-").delete_prefix("-")[0, MAX_TITLE].chomp("-")
      [about.fetch(:started_at).getutc.strftime("%Y%m%dT%H%M%S.%LZ"), Process.pid, Random.urandom(4).unpack1("H*"),
       "#{milliseconds(about)}ms", about.fetch(:reason), about.fetch(:kind),
       "#{title.force_encoding("UTF-8")}.rbl"].join("-")
    end

    # Returns a Native::Async. The file appears whole or not at all, and src/record/recording_store.c makes room for it.
    def write(name, profile, about)
      bytes = profile.export(:rbl)
      summary = summary_of(name, about)
      size = bytes.size + summary.sum(Native::CHUNK_OVERHEAD) { |text| text.size + 2 }
      cap = @max_size || Store.cap(@directory, nil)
      raise OutputError, "a profile of #{size} bytes does not fit max_size. Raise that." if size > cap

      prune = (@unchecked += size) > @room
      @unchecked = 0 if prune
      Native.store(bytes, summary, File.join(@directory, name), @directory, prune ? cap : nil)
    end

    # Waits for a write, and raises if it failed.
    def finish(write)
      @room = write.value || @room
    end

    # In no order.
    def entries
      known = Store.listed.fetch(@directory, {})
      found = names.to_h { |name| [name, known[name]] }
      describe(found.filter_map { |name, entry| name if !entry&.mode && NAME.match?(name) }) do |name, entry|
        found[name] = entry
      end
      (Store.listed[@directory] = found.compact).values
    end

    # The entry of one file, or nil.
    def entry(name)
      describe([name]) { |_, entry| return entry } if NAME.match?(name.b)
    end

    # One profile of all these entries, which must have one mode; nil if they have all been pruned.
    def read(entries)
      recordings = entries.filter_map do |entry|
        File.open(File.join(@directory, entry.file), File::RDONLY | File::NOFOLLOW, binmode: true, &:read)
      rescue Errno::ENOENT, Errno::ELOOP
        nil
      end
      Profile.new(recordings.join, nil) if recordings.any?
    end

    private

    def milliseconds(about)
      (about.fetch(:duration) * 1000).round
    end

    # The file of a streaming body is named before its duration is known.
    def summary_of(name, about)
      summary = about.slice(:name, :id, :status).merge(mode: Array(about[:mode]).join(","))
      summary[:error] = Outcome.name_of(about[:error]) if about[:error]
      summary[:ms] = milliseconds(about) unless name[NAME, 3].to_i == milliseconds(about)
      summary.compact.flatten.map { |text| text.to_s.b[0, MAX_VALUE] }
    end

    def names
      Dir.children(@directory).select(&:ascii_only?)
    rescue Errno::ENOENT
      []
    end

    def describe(names)
      tasks = names.each_slice(BATCH).map { |batch| Native.summaries(@directory, batch).tap { |task| task.join(0) } }
      names.zip(tasks.flat_map(&:value)) { |name, found| yield name, found && entry_of(name, *found) }
    ensure
      tasks&.each(&:cancel)
    end

    def entry_of(file, bytes, summary)
      time, pid, milliseconds, reason, kind, title = NAME.match(file).captures
      name, mode, status, error, id = summary.values_at("name", "mode", "status", "error", "id")
      Entry.new(file, time, pid.to_i, summary.fetch("ms", milliseconds).to_i, -reason, -kind, -(name || title),
                mode && -mode, status && -status, error && -error, id, bytes)
    end
  end
end
