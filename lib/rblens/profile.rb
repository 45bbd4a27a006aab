# frozen_string_literal: true

module RbLens
  # A finished profile. `mode:` reads it in another mode than its first, as `--mode` does.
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
    def save(path, mode: nil)
      Native.save(recording, Options.path(:path, path), mode).value
      path
    end

    # The bytes of a format that `rblens export --format` knows, or of the recording for :rbl.
    def export(format, mode: nil)
      format.to_s == "rbl" ? recording.dup : Native.export(recording, format.to_s, mode).value
    end

    # What `rblens report` prints.
    def report(all_threads: false, mode: nil)
      Native.report(recording, :text, all_threads, mode).value
    end

    # The few lines with which `rblens record` ends.
    def summary
      Native.report(recording, :brief, false, nil).value
    end

    # What `rblens report --json` prints.
    def to_json(*)
      Native.report(recording, :json, true, nil).value
    end

    # The JSON report, with String keys.
    def to_h(mode: nil)
      require "json"
      JSON.parse(Native.report(recording, :json, true, mode).value)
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
