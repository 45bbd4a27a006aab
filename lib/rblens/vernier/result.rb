# frozen_string_literal: true

require "zlib"
require_relative "stack_table"
require_relative "threads"

module RbLens
  # What Vernier.profile returns.
  class VernierResult
    attr_reader :profile, :elapsed_seconds, :meta

    def initialize(profile, elapsed_seconds, meta, threads)
      @profile = profile
      @elapsed_seconds = elapsed_seconds
      @meta = meta
      @threads = threads
    end

    def threads
      tables.first
    end

    def stack_table
      tables.last
    end
    alias _stack_table stack_table

    def stack(idx)
      stack_table.stack(idx)
    end

    def to_firefox(gzip: false)
      packed = profile.export(:firefox)
      gzip ? packed : Zlib.gunzip(packed).force_encoding("UTF-8")
    end
    alias to_gecko to_firefox

    def to_cpuprofile
      profile.export(:cpuprofile)
    end

    def to_markdown(**)
      profile.export(:markdown)
    end

    # `out` is a path or an IO.
    def write(out:, format: "firefox")
      stream = out.respond_to?(:flush)
      bytes = case format&.to_s
              when "firefox", nil then to_firefox(gzip: !stream && out.to_s.end_with?(".gz"))
              when "cpuprofile" then to_cpuprofile
              when "markdown", "md" then to_markdown
              else raise ArgumentError, "unknown format: #{format}. Use firefox, cpuprofile or markdown."
              end
      stream ? out.write(bytes) : File.binwrite(out, bytes)
    end

    private

    # A forked child has none of its parent's samples.
    def tables
      @tables ||= begin
        frames, stacks, samples, threads = profile.kept? ? Native.samples(profile.export(:rbl)).value : [[], "", [], []]
        [@threads.to_h(samples, threads), VernierStackTable.new(frames, stacks)]
      end
    end
  end
end
