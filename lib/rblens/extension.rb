# frozen_string_literal: true

module RbLens
  # Finds the compiled half of rblens. It is kept under the name of the Ruby that it was built for, so one copy of
  # these files can serve several Rubies, and none loads another's build.
  module Extension
    ABI = "#{RUBY_VERSION[/\A\d+\.\d+/]}-#{RUBY_PLATFORM}"
    PRECOMPILED = "precompiled/#{RUBY_PLATFORM.sub(/-gnu\z/, "")}/#{RUBY_VERSION[/\A\d+\.\d+/]}"
    LIB = File.expand_path("..", __dir__.to_s).freeze

    # The directory that holds the extension for this Ruby, or nil. `hint` is a place on some load path.
    def self.directory(hint = nil)
      places = [hint, LIB, *$LOAD_PATH, File.expand_path("../build/lib", LIB)].compact
      places.product([ABI, PRECOMPILED]).map { |place, name| File.join(place, "rblens", name) }.find do |directory|
        File.file?("#{directory}/rblens.so") || File.file?("#{directory}/rblens.bundle")
      end
    end

    def self.missing
      "there is no rblens extension for Ruby #{RUBY_VERSION} (#{ABI}). Install the rblens gem with that Ruby."
    end
  end
end
