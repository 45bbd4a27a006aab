# frozen_string_literal: true

require_relative "tracepoint_probe"

module RbLens
  # Labels for the parts of a boot that a stack does not name: the initializer that runs, and the locale file that
  # is read.
  module BootProbes
    ALL = {
      "Rails::Initializable::Initializer" =>
        Probe.new(:run, enter: ->(event, _outer) { Native.open_labels({ initializer: event.self.name }) }),
      "I18n::Backend::Base" =>
        Probe.new(:load_file, enter: ->(event, _outer) { Native.open_labels({ locale_file: Probe.argument(event) }) })
    }.freeze
  end
end
