# frozen_string_literal: true

module RbLens
  # A directory of kept profiles, under a cap on their size. Processes may share it. A file's name is all that is known
  # of it, and no file with another sort of name is ever read or deleted.
  class Store
    NAME = /\A(\d{8}T\d{6}\.\d{3}Z)-(\d+)-\h{8}-(\d+)ms-([a-z]+)-([a-z]+)-([\w-]*)\.rbl\z/.freeze
    MAX_TITLE = 80

    Entry = Struct.new(:name, :time, :pid, :milliseconds, :reason, :kind, :title, :bytes)

    @caps = {}

    # A directory has one cap. Without `given`, the last cap that was given for the directory applies.
    def self.cap(directory, given)
      given ? @caps[directory] = given : @caps.fetch(directory, Native::STORE_SIZE)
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
       "#{(about.fetch(:duration) * 1000).round}ms", about.fetch(:reason), about.fetch(:kind),
       "#{title.force_encoding("UTF-8")}.rbl"].join("-")
    end

    # Returns a Native::Async. The file appears whole or not at all, and src/record/recording_store.c makes room for it.
    def write(name, profile)
      bytes = profile.export(:rbl)
      cap = @max_size || Store.cap(@directory, nil)
      raise OutputError, "a profile of #{bytes.size} bytes does not fit max_size. Raise that." if bytes.size > cap

      prune = (@unchecked += bytes.size) > @room
      @unchecked = 0 if prune
      Native.store(bytes, File.join(@directory, name), @directory, prune ? cap : nil)
    end

    # Waits for a write, and raises if it failed.
    def finish(write)
      @room = write.value || @room
    end

    # The newest first.
    def entries
      names.sort.reverse.filter_map do |name|
        time, pid, milliseconds, *words = NAME.match(name)&.captures
        about = time && stat(name)
        Entry.new(name, time, pid.to_i, milliseconds.to_i, *words, about.size) if about
      end
    end

    # nil if there is no such profile.
    def read(name)
      return unless NAME.match?(name.b) && stat(name)

      Profile.new(File.open(File.join(@directory, name), File::RDONLY | File::NOFOLLOW, binmode: true, &:read), nil)
    rescue Errno::ENOENT, Errno::ELOOP
      nil
    end

    private

    def names
      Dir.children(@directory).select(&:ascii_only?)
    rescue Errno::ENOENT
      []
    end

    def stat(name)
      File.lstat(File.join(@directory, name)).then { |about| about if about.file? }
    rescue Errno::ENOENT, Errno::ENAMETOOLONG
      nil
    end
  end
end
