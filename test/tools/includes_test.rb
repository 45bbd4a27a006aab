# frozen_string_literal: true

require_relative "../test_helper"

# The lint of includes, on small trees.
class IncludesTest < RbLensTest
  def check(files)
    files.each do |path, headers|
      FileUtils.mkdir_p(File.dirname(scratch("src", path)))
      File.write(scratch("src", path), headers.map { |header| %(#include "#{header}"\n) }.join)
    end
    run = run_command(RbConfig.ruby, File.join(ROOT, "tools/check_includes.rb"), scratch("src"))
    [run.status.success?, run.err]
  end

  def test_includes_may_point_down_and_to_their_own_header
    assert_equal [true, ""], check("base/a.h" => [], "base/a.c" => %w[base/a.h], "report/b.c" => %w[base/a.h])
  end

  def test_an_include_that_points_the_wrong_way_fails
    passed, message = check("analysis/a.c" => %w[report/b.h], "report/b.h" => [])
    refute passed
    assert_includes message, "analysis/a.c includes report/b.h"
  end

  def test_a_cycle_through_source_files_fails
    passed, message = check("vm/a.h" => [], "vm/b.h" => [], "vm/a.c" => %w[vm/b.h], "vm/b.c" => %w[vm/a.h])
    refute passed
    assert_includes message, "vm/a -> vm/b"
  end

  def test_two_modules_with_one_name_fail
    assert_equal [false, "base/a and vm/a have one name\n"], check("base/a.c" => [], "vm/a.h" => [])
  end
end
