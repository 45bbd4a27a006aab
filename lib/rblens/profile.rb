# frozen_string_literal: true

module RbLens
  # A finished profile.
  class Profile
    # What the block returned; nil after RbLens.stop.
    attr_reader :value

    def initialize(recording, value)
      @recording = recording
      @value = value
    end

    # False if it ended sooner than `keep_if_slower_than:`. Then it has only its value.
    def kept?
      !@recording.nil?
    end

    # Writes a recording (.rbl), or the format that the extension names. Returns the path.
    def save(path)
      Native.save(recording, Options.path(:path, path)).value
      path
    end

    # The bytes of a format that `rblens export --format` knows, or of the recording for :rbl.
    def export(format)
      format.to_s == "rbl" ? recording.dup : Native.export(recording, format.to_s).value
    end

    # What `rblens report` prints.
    def report(all_threads: false)
      Native.report(recording, :text, all_threads).value
    end

    # The few lines with which `rblens record` ends.
    def summary
      Native.report(recording, :brief, false).value
    end

    # What `rblens report --json` prints.
    def to_json(*)
      Native.report(recording, :json, true).value
    end

    # The JSON report, with String keys.
    def to_h
      require "json"
      JSON.parse(to_json)
    end

    def inspect
      "#<RbLens::Profile #{@recording&.bytesize || 0} bytes>"
    end

    private

    def recording
      @recording || raise(UsageError, "this profile was too quick for keep_if_slower_than:, or it belongs to the " \
                                      "process that forked this one. Ask kept? first.")
    end
  end
end
