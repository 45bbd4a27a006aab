# frozen_string_literal: true

module RbLens
  # The options of one profile, checked. Times are in seconds.
  class Options
    MEMORY_MODES = %i[alloc retained].freeze
    MODES = (%i[wall cpu] + MEMORY_MODES).freeze
    PAIRS = [%i[wall alloc], %i[cpu alloc]].freeze
    PAIRED_EVERY = 100 # Sampling every object would inflate the time of the code that allocates.
    SCHEDULERS = %i[auto signal thread].freeze
    NAMES = %i[mode interval every native scheduler duration out threads track_new_threads subprocesses metadata
               keep_if_slower_than max_overhead].freeze
    NATIVES = { false => %w[false 0 no off], true => %w[true 1 yes on folded], all: %w[all] }
              .flat_map { |native, words| words.product([native]) }.to_h.freeze
    MAX_DURATION = 1e9
    MAX_METADATA = 256

    attr_reader(*NAMES)

    def self.check_names(given, names, noun = "option")
      unknown = given.keys - names
      return if unknown.empty?

      raise UsageError, "unknown #{noun} #{unknown.join(", ")}. The #{noun}s are #{names.join(", ")}."
    end

    # The program may change directory before the profile is saved.
    def self.path(name, value, base = nil)
      File.absolute_path(value, base)
    rescue TypeError, ArgumentError, SystemCallError => e
      raise UsageError, "#{name} cannot be #{value.inspect} (#{e.message}). Give the path of a file."
    end

    # In Rails a directory is relative to the app's root, wherever the server was started.
    def self.directory(value)
      root = ::Rails.root if defined?(::Rails::Application) && ::Rails.respond_to?(:root)
      path(:dir, value, root)
    end

    # A String has a unit, as on the command line.
    def self.seconds(name, value, range)
      return if value.nil?

      number = value.is_a?(String) ? Native.parse_duration(value) : value
      return number.to_f if number.is_a?(Numeric) && number.real? && range.cover?(number.to_f)

      raise UsageError, "#{name} cannot be #{value.inspect}. Give seconds from #{format("%.5f", range.begin)} to " \
                        "#{range.end.to_i}, or a text with a unit, such as \"500us\", \"10ms\" or \"2s\"."
    end

    def self.count(name, value)
      number = value.is_a?(String) ? Integer(value, 10, exception: false) : value
      return number if number.is_a?(Integer) && number.between?(1, Native::MAX_EVERY)

      raise UsageError, "#{name} cannot be #{value.inspect}. Give a whole number from 1 to #{Native::MAX_EVERY}."
    end

    def self.bytes(name, value)
      Native.parse_size(value.to_s) ||
        raise(UsageError, "#{name} cannot be #{value.inspect}. Give bytes, or a text such as \"500MB\".")
    end

    # The mode or the pair of modes that `name` stands for, or nil.
    def self.mode_named(name)
      names = (name.is_a?(Array) ? name.join(",") : name.to_s).b.split(",", -1).sort
      (MODES + PAIRS).find { |mode| Array(mode).map(&:to_s).sort == names }
    end

    # A nil value stands for the default.
    def initialize(**given)
      Options.check_names(given, NAMES)
      given = given.compact
      read_mode(given.fetch(:mode, :wall))
      read_timing(given)
      read_native(given.fetch(:native, false))
      read_objects(given)
      @max_overhead = given[:max_overhead] && share(given[:max_overhead])
      read_threads(given)
      read_output(given)
    end

    # A copy of these options that stops sampling after `seconds`.
    def lasting(seconds)
      dup.tap { |copy| copy.duration = seconds }
    end

    # A copy of these options that profiles only `thread`.
    def for_thread(thread)
      dup.tap { |copy| copy.read_threads(threads: [thread]) }
    end

    def memory?
      MEMORY_MODES.include?(mode)
    end

    # The mode, or both of a pair.
    def modes
      with_alloc? ? [mode, @second_mode] : mode
    end

    # Whether allocations are recorded beside the time of `mode`.
    def with_alloc?
      !@second_mode.nil?
    end

    protected

    attr_writer :duration

    def read_threads(given)
      @threads = given[:threads] && thread_list(given[:threads])
      @track_new_threads = given.fetch(:track_new_threads, @threads.nil?) ? true : false
    end

    private

    def read_mode(value)
      @mode, @second_mode = MODES.include?(value) ? value : Options.mode_named(value)
      return if @mode

      raise UsageError, "mode cannot be #{value.inspect}. Use one of #{MODES.join(", ")}, or [:wall, :alloc]."
    end

    def read_timing(given)
      @scheduler = choice(:scheduler, given.fetch(:scheduler, :auto), SCHEDULERS)
      @keep_if_slower_than = Options.seconds(:keep_if_slower_than, given[:keep_if_slower_than], 0.0..MAX_DURATION)
      @duration = Options.seconds(:duration, given[:duration], Native::MIN_INTERVAL..MAX_DURATION)
      @interval = Options.seconds(:interval, given[:interval],
                                  Native::MIN_INTERVAL..Native::MAX_INTERVAL) || default_interval
    end

    # The memory modes need no ticks.
    def default_interval
      return Native::MAX_INTERVAL if memory?

      @keep_if_slower_than ? 0.01 : 0.001
    end

    def read_objects(given)
      @every = Options.count(:every, given.fetch(:every, with_alloc? ? PAIRED_EVERY : 1))
      return if with_alloc?

      unless memory?
        raise UsageError, "every counts objects, and #{mode} mode does not. Use alloc or retained." if given[:every]

        return
      end
      raise UsageError, "interval is for time, and #{mode} mode counts objects. Use every." if given[:interval]
      raise UsageError, "native frames are not shown in #{mode} mode. Leave that out." if @native
    end

    def read_native(value)
      @native = NATIVES.fetch(value.to_s.downcase) do
        raise UsageError,
              "native cannot be #{value.inspect}. Use true, false, or :all for the interpreter's plumbing too."
      end
      return unless @native && @scheduler == :thread

      raise UsageError, "native needs signals, and the thread scheduler sends none. Leave one out."
    end

    def read_output(given)
      @out = given[:out] && Options.path(:out, given[:out])
      @subprocesses = given[:subprocesses] ? true : false
      @metadata = pairs(given[:metadata] || {})
      return unless @subprocesses
      raise UsageError, "subprocesses: needs a file for the children to share. Give out: too." unless @out
      raise UsageError, "subprocesses: cannot go with keep_if_slower_than:. Leave one out." if @keep_if_slower_than
    end

    def choice(name, value, choices)
      choices.find { |known| known.to_s == value.to_s } ||
        raise(UsageError, "#{name} cannot be #{value.inspect}. Use one of #{choices.join(", ")}.")
    end

    # A text may be in percent, as on the command line.
    def share(value)
      raise UsageError, "max_overhead lengthens the interval, and #{mode} mode has none. Use every." if memory?
      if with_alloc?
        raise UsageError,
              "max_overhead cannot limit the cost of allocations. Leave it out, and raise every."
      end

      number = Float(value.to_s.chomp("%"), exception: false)
      number /= 100 if number && value.to_s.end_with?("%")
      return number if number&.positive? && number < 1

      raise UsageError, "max_overhead cannot be #{value.inspect}. Give a share between 0 and 1, such as 0.01 or \"1%\"."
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
