# frozen_string_literal: true

# Runs code with the gems that `tools/setup ci` installs for one Ruby: other profilers, and what rblens plugs into.
module Peers
  TOOLS = ENV.fetch("RBLENS_TOOLS") { File.join(Dir.home, ".cache/rblens") }
  RUBY = File.join(TOOLS, "rubies/3.4/bin/ruby")

  def peer_env(set = "peers")
    directory = File.join(TOOLS, set)
    skip "it needs the gems that `tools/setup ci` installs" unless File.directory?(directory)
    { "GEM_PATH" => directory, "GEM_HOME" => directory, "RUBYOPT" => nil }
  end

  # The resources in some OTLP files, as OpenTelemetry's Python classes read them.
  def read_otlp(*paths)
    python = File.join(TOOLS, "tools/otlp/bin/python")
    skip "it needs the OTLP schema, which `tools/setup test` gets with micromamba" unless File.executable?(python)
    JSON.parse(run!(python, File.join(RbLensTest::ROOT, "test/export/readers/otlp.py"), *paths).out)
  end

  def peer!(code, *arguments)
    run!(RUBY, "-e", code, "--", *arguments, env: peer_env)
  end
end
