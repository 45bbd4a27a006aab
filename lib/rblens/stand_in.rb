# frozen_string_literal: true

module RbLens
  # Makes a gem that rblens stands in for look loaded, whether or not it is installed.
  module StandIn
    # RubyGems and Bundler must be free to activate any version of the real gem later. Kernel#gem only asks.
    ACTIVATORS = %r{/rubygems(?:\.rb\z|_\w+\.rb\z|/(?!core_ext/kernel_gem))}.freeze

    class << self
      # Ruby 2.7 and Bootsnap search the load path whatever $LOADED_FEATURES says, so each feature has a file there.
      def provide(name, version, features)
        $LOAD_PATH.unshift(File.join(Extension::LIB, "rblens", name, "require_stubs"))
        features.each { |feature| require feature }
        $LOADED_FEATURES.concat(features.map { |feature| "#{feature}.rb" })
        answer_for(name, version) if defined?(Gem.loaded_specs)
      end

      private

      # test-prof and app_profiler look for the version in Gem.loaded_specs. A default is in no list of gems.
      def answer_for(name, version)
        others = Gem.loaded_specs.default_proc
        Gem.loaded_specs.default_proc = proc do |specs, key|
          next others&.call(specs, key) unless key == name

          asker = caller_locations.find { |location| location.path != __FILE__ }
          Gem::Specification.new(name, version) unless ACTIVATORS.match?(asker&.path)
        end
      end
    end
  end
end
