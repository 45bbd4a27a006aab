# frozen_string_literal: true

# The program that `make demo` and the benchmarks profile: RDoc, documenting part of the standard library.
require "rbconfig"
require "rdoc/rdoc"
require "stringio"
require "tmpdir"

# Writes the pages into a directory that is then removed.
module Demo
  PARTS = %w[net optparse.rb uri fileutils.rb erb.rb time.rb tempfile.rb pp.rb].freeze

  # RDoc would list every link to the parts that are left out.
  def self.run(parts = PARTS)
    streams = [$stdout, $stderr]
    $stdout = $stderr = StringIO.new
    Dir.mktmpdir do |output|
      Dir.chdir(RbConfig::CONFIG.fetch("rubylibdir")) do
        RDoc::RDoc.new.document(["--quiet", "--force-output", "--op", output, *parts])
      end
    end
  ensure
    $stdout, $stderr = streams
  end
end

Demo.run if $PROGRAM_NAME == __FILE__
