# frozen_string_literal: true

require_relative "store"

module RbLens
  # How jobs and requests are profiled, and where their profiles go. docs/production.md describes each setting.
  class Settings
    SAMPLING = %i[mode interval every native scheduler max_overhead].freeze
    NAMES = (%i[authorize one_in keep_if_slower_than dir max_size on_profile sql_values] + SAMPLING).freeze

    # The settings given to one middleware or page, merged over those that RbLens.configure was last given.
    class Overlay
      def initialize(own)
        @own = own[:dir] ? own.merge(dir: Options.directory(own[:dir])) : own
        @pair = nil
        current
      end

      def current
        base = Settings.current
        @pair = [base, base.merge(**@own)] unless @pair&.first.equal?(base)
        @pair.last
      end
    end

    class << self
      attr_writer :current

      def current
        @current ||= new
      end
    end

    attr_reader :store, :on_profile, :slow_options

    # The History for slow work; nil if none is kept, or if it is profiled in a memory mode.
    attr_reader :history

    def initialize(**given)
      Options.check_names(given, NAMES, "setting")
      @given = given.compact
      @authorize, @on_profile = %i[authorize on_profile].map { |name| callable(name) }
      @one_in = given[:one_in] && Options.count(:one_in, given[:one_in])
      @slow_options = options(keep_if_slower_than: given[:keep_if_slower_than]).then { _1 if _1.keep_if_slower_than }
      @history = @slow_options&.then { |slow| History.for(slow) unless slow.memory? || slow.with_alloc? }
      @store = open_store
    end

    def merge(**changes)
      Settings.new(**@given, **changes)
    end

    # A mode that is asked for replaces the configured one, and drops the settings that do not apply to it.
    def options(mode: nil, **changes)
      sampling = @given.slice(*SAMPLING)
      if mode
        names = Array(mode).flat_map { |one| Options::MEMORY_MODES.include?(one) ? %i[every] : SAMPLING - %i[every] }
        names.delete(:max_overhead) if names.include?(:every)
        sampling = sampling.slice(*names).merge(mode: mode)
      end
      Options.new(**sampling, **changes.compact)
    end

    # True once in `one_in` calls, at random. Forks would share a generator's state, and Kernel#rand's is the program's.
    def pick?
      @one_in ? (Random.urandom(8).unpack1("Q") % @one_in).zero? : false
    end

    # A request is authorized only if the `authorize` callback returns a true value.
    def authorized?(env)
      @authorize&.call(env) ? true : false
    rescue StandardError => e
      Session.complain("authorize failed, so the request was not authorized: #{e.class}: #{e.message}")
      false
    end

    def authorizes?
      !@authorize.nil?
    end

    def for_requests?
      [@authorize, @one_in, @slow_options].any?
    end

    def sql_values?
      @given[:sql_values] ? true : false
    end

    private

    def callable(name)
      return @given[name] if !@given[name] || @given[name].respond_to?(:call)

      raise UsageError, "#{name} cannot be #{@given[name].inspect}. Give a lambda, or something else that has #call."
    end

    # The path is made absolute once, since the program may change directory.
    def open_store
      max_size = @given[:max_size] && Options.bytes(:max_size, @given[:max_size])
      return if @on_profile && !@given[:dir]

      @given[:dir] &&= Options.directory(@given[:dir])
      Store.new(@given[:dir] || Options.directory(ENV.fetch("RBLENS_DIR", "tmp/profiles")), max_size)
    end
  end
end
