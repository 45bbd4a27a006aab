# frozen_string_literal: true

require_relative "../finding_checks"
require_relative "../request_checks"

# Rails 7.2, in a Puma cluster.
class Rails7Test < RbLensTest
  include FindingChecks
  include RequestChecks

  VERSIONS = '%w[railties activerecord activejob].each { gem _1, "~> 7.2.0" }; gem "sidekiq", "~> 7.3"'

  def app_env(more = {})
    File.write(scratch("versions.rb"), VERSIONS)
    super(more.merge(more_gems("apps-rails7"), "RUBYOPT" => "-r#{scratch("versions.rb")}"))
  end
end
