# frozen_string_literal: true

# For tests that load the kernel so hard that a fault could take the machine down. They run under tools/emulator/run.
module EmulatorHelper
  EMULATED = ENV["RBLENS_EMULATED"] == "1"

  def needs_emulator
    skip "it stresses the kernel, so it runs only in the emulated system of make verify" unless EMULATED
  end
end
