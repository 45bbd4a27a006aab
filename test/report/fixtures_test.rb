# frozen_string_literal: true

require_relative "../test_helper"

# A recording of each format version opens whole in every later release, and its report keeps every key that it had.
class FixturesTest < RbLensTest
  VERSION = File.read(File.join(ROOT, "src/format/chunk.h"))[/RBL_FORMAT_VERSION = (\d+)/, 1].to_i

  (1..VERSION).each do |version|
    define_method("test_version_#{version}_opens_whole") do
      path = File.join(ROOT, "test/fixtures/version_#{version}")
      assert_equal version, File.binread("#{path}.rbl", 4, 8).unpack1("V")
      assert_kept JSON.parse(File.read("#{path}.json")), report("#{path}.rbl"), "report"
    end
  end

  private

  def assert_kept(old, new, place)
    case old
    when Hash then old.each { |key, value| assert_kept value, new.fetch(key), "#{place}.#{key}" }
    when Array
      assert_equal old.size, new.size, place
      old.zip(new) { |before, after| assert_kept before, after, place }
    else assert_equal [old], [new], place
    end
  end
end
