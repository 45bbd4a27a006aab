# frozen_string_literal: true

require "fileutils"

module RbLens
  # A directory of kept profiles, under a cap on their size. Processes may share it. A file's name is all that is known
  # of it, and no file with another sort of name is ever read or deleted.
  class Store
    NAME = /\A(\d{8}T\d{6}\.\d{3}Z)-(\d+)-\h{8}-(\d+)ms-([a-z]+)-([a-z]+)-([\w-]*)\.rbl\z/.freeze
    PARTIAL = ".partial"
    PARTIAL_LIFE = 3600 # seconds, after which its writer must have died
    MAX_TITLE = 80

    # Listing a full directory is slow, so it is done only after a process has added a part of the cap, and leaves room.
    UNCHECKED = 0.02
    FULL = 0.9

    Entry = Struct.new(:name, :time, :pid, :milliseconds, :reason, :kind, :title, :bytes)

    attr_reader :directory

    def initialize(directory, max_size)
      @directory = directory
      @max_size = max_size
      @unchecked = max_size
    end

    # Of a job's or a route's name only letters and digits are left, so none can lead out of the directory.
    def name_for(about)
      title = about.fetch(:name).to_s.b.gsub(/\W+/, "-").delete_prefix("-")[0, MAX_TITLE].chomp("-")
      [about.fetch(:started_at).getutc.strftime("%Y%m%dT%H%M%S.%LZ"), Process.pid, Random.urandom(4).unpack1("H*"),
       "#{(about.fetch(:duration) * 1000).round}ms", about.fetch(:reason), about.fetch(:kind),
       "#{title.force_encoding("UTF-8")}.rbl"].join("-")
    end

    # A file appears whole or not at all. Returns its path.
    def write(name, profile)
      path = File.join(@directory, name)
      FileUtils.mkdir_p(@directory)
      bytes = profile.export(:rbl).bytesize
      raise OutputError, "a profile of #{bytes} bytes does not fit max_size. Raise that." if bytes > @max_size

      File.rename(profile.save("#{path}#{PARTIAL}.rbl"), path)
      prune(name) if (@unchecked += bytes) > @max_size * UNCHECKED
      path
    ensure
      FileUtils.rm_f("#{path}#{PARTIAL}.rbl")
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

    # Names sort by their start, and a long job may have begun before all the rest. So the newcomer is spared by name.
    def prune(newcomer)
      @unchecked = 0
      own, others = entries.partition { |entry| entry.name == newcomer }
      room = (@max_size * FULL) - own.sum(&:bytes)
      doomed = others.select { |entry| (room -= entry.bytes).negative? }
      FileUtils.rm_f((doomed.map(&:name) + abandoned).map { |name| File.join(@directory, name) })
    end

    def abandoned
      names.select do |name|
        name.end_with?("#{PARTIAL}.rbl") && NAME.match?(name.delete_suffix("#{PARTIAL}.rbl")) &&
          (stat(name)&.mtime || Time.now) < Time.now - PARTIAL_LIFE
      end
    end
  end
end
