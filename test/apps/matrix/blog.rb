# frozen_string_literal: true

require "fileutils"
require_relative "../../support/peers"

# Copies two real suites to where they can run: the Rails app in blog/, and the gem addressable's own. Each method
# returns the environment for its commands.
module Blog
  def self.rails(directory)
    FileUtils.cp_r(File.join(__dir__, "blog/."), directory)
    env("apps-boot", directory)
  end

  def self.addressable(directory)
    gem = File.join(Peers::TOOLS, "suites/gems/addressable-2.8.6")
    FileUtils.cp_r(%w[lib spec data].map { |part| File.join(gem, part) }, directory)
    File.delete(File.join(directory, "spec/addressable/net_http_compat_spec.rb")) # It calls a public host.
    gemfile = %w[rspec rspec-its public_suffix bigdecimal].map { |name| "gem '#{name}'\n" }
    File.write(File.join(directory, "Gemfile"), gemfile.join)
    env("suites", directory)
  end

  def self.env(set, directory)
    gems = File.join(Peers::TOOLS, set)
    env = { "GEM_HOME" => gems, "GEM_PATH" => gems, "RUBYOPT" => nil,
            "PATH" => [File.dirname(Peers::RUBY), "#{gems}/bin", ENV.fetch("PATH")].join(":") }
    system(env, "bundle", "install", "--local", "--quiet", chdir: directory, exception: true)
    env
  end
end
