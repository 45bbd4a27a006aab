# frozen_string_literal: true

require_relative "../test_helper"

# Builds the C files of specimens/ for the Ruby that runs the tests.
module Specimens
  def specimen(name)
    headers = RbConfig::CONFIG.values_at("rubyhdrdir", "rubyarchhdrdir").map { |directory| "-I#{directory}" }
    # Ruby's headers may include a C23 header that this compiler lacks, for functions that no specimen uses.
    File.write(scratch("stdckdint.h"), "")
    run!("cc", "-w", "-g", "-shared", "-fPIC", "-D_GNU_SOURCE", *headers, "-idirafter", scratch, "-o", "#{name}.so",
         File.join(__dir__, "specimens/#{name}.c"))
    scratch("#{name}.so")
  end
end
