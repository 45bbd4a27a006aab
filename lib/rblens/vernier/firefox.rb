# frozen_string_literal: true

module RbLens
  # What Vernier::Output::Firefox.new returns.
  class VernierFirefox
    def initialize(result)
      @result = result
    end

    def output(gzip: false)
      @result.to_firefox(gzip: gzip)
    end

    private

    # app_profiler calls this, and keeps its own metadata in the result's.
    def data(*)
      require "json"
      JSON.parse(output, symbolize_names: true).tap do |data|
        data[:meta][:vernierUserMetadata] = @result.meta[:user_metadata]
      end
    end
  end
end
