# frozen_string_literal: true

module RbLens
  # The options of one profile, checked. Times are in seconds.
  class Options
    MODES = %i[wall cpu].freeze
    SCHEDULERS = %i[auto signal thread].freeze
    NAMES = %i[mode interval native scheduler duration out threads track_new_threads subprocesses metadata].freeze
    NATIVES = { false => %w[false 0 no off], true => %w[true 1 yes on folded], all: %w[all] }
              .flat_map { |native, words| words.product([native]) }.to_h.freeze
    MAX_DURATION = 1e9
    MAX_METADATA = 256

    attr_reader(*NAMES)

    # The program may change directory before the profile is saved.
    def self.path(name, value)
      File.absolute_path(value)
    rescue TypeError, ArgumentError, SystemCallError => e
      raise UsageError, "#{name} cannot be #{value.inspect} (#{e.message}). Give the path of a file."
    end

    # A nil value stands for the default.
    def initialize(**given)
      check_names(given.keys)
      given = given.compact
      @mode = choice(:mode, given.fetch(:mode, :wall), MODES)
      read_timing(given)
      read_native(given.fetch(:native, false))
      read_threads(given)
      read_output(given)
    end

    private

    def read_timing(given)
      @scheduler = choice(:scheduler, given.fetch(:scheduler, :auto), SCHEDULERS)
      @interval = seconds(:interval, given.fetch(:interval, 0.001), Native::MIN_INTERVAL..Native::MAX_INTERVAL)
      @duration = given[:duration] && seconds(:duration, given[:duration], Native::MIN_INTERVAL..MAX_DURATION)
    end

    def read_native(value)
      @native = NATIVES.fetch(value.to_s.downcase) do
        raise UsageError,
              "native cannot be #{value.inspect}. Use true, false, or :all for the interpreter's plumbing too."
      end
      return unless @native && @scheduler == :thread

      raise UsageError, "native needs signals, and the thread scheduler sends none. Leave one out."
    end

    def read_threads(given)
      @threads = given[:threads] && thread_list(given[:threads])
      @track_new_threads = given.fetch(:track_new_threads, @threads.nil?) ? true : false
    end

    def read_output(given)
      @out = given[:out] && Options.path(:out, given[:out])
      @subprocesses = given[:subprocesses] ? true : false
      @metadata = pairs(given[:metadata] || {})
      raise UsageError, "subprocesses: needs a file for the children to share. Give out: too." if @subprocesses && !@out
    end

    def check_names(names)
      unknown = names - NAMES
      raise UsageError, "unknown option #{unknown.join(", ")}. The options are #{NAMES.join(", ")}." if unknown.any?
    end

    def choice(name, value, choices)
      choices.find { |known| known.to_s == value.to_s } ||
        raise(UsageError, "#{name} cannot be #{value.inspect}. Use one of #{choices.join(", ")}.")
    end

    # A String has a unit, as on the command line.
    def seconds(name, value, range)
      number = value.is_a?(String) ? Native.parse_duration(value) : value
      return number.to_f if number.is_a?(Numeric) && number.real? && range.cover?(number.to_f)

      raise UsageError, "#{name} cannot be #{value.inspect}. Give seconds from #{format("%.5f", range.begin)} to " \
                        "#{range.end.to_i}, or a text with a unit, such as \"500us\", \"10ms\" or \"2s\"."
    end

    def thread_list(value)
      threads = Array(value)
      raise UsageError, "threads must be an Array of Threads, such as [Thread.current]." unless threads.all?(Thread)

      threads
    end

    def pairs(value)
      unless value.is_a?(Hash) && value.size <= MAX_METADATA
        raise UsageError, "metadata must be a Hash with at most #{MAX_METADATA} keys."
      end

      value.to_h { |key, item| [key.to_s.b, item.to_s] }.flatten
    end
  end
end
