# frozen_string_literal: true

require_relative "support/export_test_case"
require_relative "../support/peers"

# The OTLP export, in the classes that OpenTelemetry generates from its schema.
class OtlpExportTest < ExportTestCase
  include SameTotals
  include Peers

  def test_each_process_is_a_resource_and_samples_have_attributes
    resources = read_otlp(export(scene(:shop, :wall), ".otlp"))
    samples = resources.flat_map { |resource| resource["samples"] }
    assert_includes resources.map { |resource| resource["resource"]["process.pid"] }, 200
    { %w[rblens.state waiting] => 30, %w[job Mailer] => 6 }.each do |(key, value), millis|
      assert_in_delta millis, samples.select { _1["attributes"][key] == value }.sum { _1["value"] } / 1e6, 0.001
    end
  end

  private

  def spelled(name)
    printable(name)
  end

  def shown(files, unit)
    samples = read_otlp(export(files, ".otlp")).flat_map { |resource| resource["samples"] }
    shown_by_stacks(samples.map { |sample| sample.values_at("stack", "value") }, unit)
  end
end
