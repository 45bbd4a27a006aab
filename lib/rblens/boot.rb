# frozen_string_literal: true

# `rblens record` has every Ruby under its command load this file. The first claims the session's directory and is
# profiled; the others load nothing more, unless subprocesses are followed. It requires no gem, not even a default
# one, since Bundler may be about to choose another version.

return if defined?(RbLens::Boot) # Nested `rblens record` commands may each load a copy.

module RbLens
  # The steps before the extension is loaded.
  module Boot
    ATTACH_TIMEOUT = 2000 # milliseconds

    class << self
      def run(directory)
        return handshake(directory) if File.symlink?(File.join(directory, "outside"))

        first = claim(directory)
        pid, began = File.readlink(File.join(directory, "owner")).split
        owner = pid.to_i == Process.pid
        return note(directory, "others", "") unless owner || ENV["RBLENS_SUBPROCESSES"] == "1"

        profile(directory, first, began.to_f)
      rescue SystemCallError
        nil # The session is over, or belongs to another user.
      end

      private

      # Creating a symlink is atomic, so of two Rubies that start together one wins and the other reads the link.
      # It also needs no room on the disk.
      def claim(directory)
        File.symlink("#{Process.pid} #{Process.clock_gettime(Process::CLOCK_MONOTONIC)}", File.join(directory, "owner"))
        true
      rescue Errno::EEXIST
        false
      end

      def note(directory, name, text)
        File.write(File.join(directory, name), text)
      end

      # Only the first Ruby may exit because rblens failed, and only before its program has begun.
      def profile(directory, first, began)
        load_rblens
        Launch.for_record(directory, first: first, began: began)
        File.symlink("inside", File.join(directory, "inside")) if first
      rescue ScriptError, StandardError => e
        return await_attach(directory) if first && e.is_a?(LoadError) && can_go_outside?

        note(directory, first ? "failure" : "warning", e.message)
        exit!(1) if first
      end

      def can_go_outside?
        ENV.key?("RBLENS_FALLBACK") && RUBY_ENGINE == "ruby"
      end

      # Waits for `rblens record` to attach, since a short program would otherwise end first.
      def await_attach(directory)
        File.symlink("outside", File.join(directory, "outside"))
        ATTACH_TIMEOUT.times { File.symlink?(File.join(directory, "attached")) ? break : sleep(0.001) }
        handshake(directory)
      end

      def handshake(directory)
        return unless RUBY_ENGINE == "ruby" && File.pipe?(File.join(directory, "handshake"))

        require_relative "handshake"
        Handshake.around_program(directory)
      end

      def load_rblens
        raise LoadError, "rblens profiles CRuby 2.7 or later, not #{RUBY_ENGINE} #{RUBY_VERSION}." unless supported?
        # A -r on the command line comes before RUBYOPT's, and may have loaded another copy.
        return require(File.join(Extension::LIB, "rblens/launch")) if RbLens.const_defined?(:Session, false)

        require_relative "extension"
        own = Extension.directory(ENV.fetch("RBLENS_EXT", nil))
        own ? require(File.expand_path("rblens", own)) : load_installed_gem
        require_relative "launch" if own
      end

      def supported?
        RUBY_ENGINE == "ruby" && (RUBY_VERSION.split(".").map(&:to_i) <=> [2, 7]) >= 0
      end

      # The binary came with another Ruby, but this one may have the gem too. Bundler hides it from Gem::Specification,
      # so it is looked for by its path.
      def find_installed_gem
        homes = defined?(Gem) ? Gem.path | Gem.default_path : []
        pattern = "{gems,extensions/*/*}/rblens-*/{lib/,}rblens/{#{Extension::ABI},#{Extension::PRECOMPILED}}/rblens.{so,bundle}"
        found = homes.flat_map { |home| [home].product(Dir.glob(pattern, base: home)) }
        found.max_by { |pair| File.mtime(File.join(*pair)) }
      end

      def load_installed_gem
        home, path = find_installed_gem
        raise LoadError, Extension.missing unless path

        RbLens.send(:remove_const, :Extension)
        require File.join(home, path)
        require File.join(home, "gems", path[%r{rblens-[^/]+}], "lib/rblens/launch")
      end
    end
  end
end

RbLens::Boot.run(ENV["RBLENS_SESSION"]) if ENV["RBLENS_SESSION"]
