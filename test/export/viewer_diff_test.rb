# frozen_string_literal: true

require_relative "support/viewer_test_case"

# rblens diff -o diff.html
class ViewerDiffTest < ViewerTestCase
  MARKUP = "<img src=x onerror=alert(1)></script>"

  def side(name, slow, queries)
    recording(<<~SCRIPT, name: name)
      process|700
      thread|1||main focus
      sample|1|0|1000|running|#{INDEX}:4
      sample|1|1000|#{slow}|running|#{INDEX}:5;#{MARKUP}@cart.rb:10:12
      #{Array.new(queries) { "span|1|#{_1}|1|sql: #{MARKUP}" }.join("\n")}
      end|#{1000 + slow}|3|#{1000 + slow}|#{1000 + slow}
    SCRIPT
  end

  { chromium: "chromium", firefox: "firefox-esr" }.each do |name, browser|
    define_method("test_it_has_the_verdict_the_changes_and_both_graphs_in_#{name}") do
      sides = [side("before.rbl", 200, 2), side("after.rbl", 1500, 40)]
      rblens!("diff", *sides, "--by", "file", "-o", "diff.html")
      text = rblens!("diff", *sides, "--by", "file").out
      first, found, reloaded, narrow =
        views(scratch("diff.html"), "click:#changes >> text=img", "reload:", "size:390,800", browser: browser)
      assert_match(/\ASlower\./, text)
      assert_includes first["text"], text.lines.first.chomp
      assert_equal(text.scan(/^ +(\S+) +(\S+) +([-+]\S+)  /), first["rows"].map { _1.first(3) })
      assert_includes first["tables"]["changes"][0][3], "cart.rb:12, called by OrdersController#index (orders.rb:5)"
      assert_equal ["2", "40", "+38", "sql: #{MARKUP}"], first["tables"]["counts"].first
      assert_equal [["all", 1_200_000_000], ["all", 2_500_000_000]], first["boxes"]
      assert_equal [[[MARKUP, 200_000_000], [MARKUP, 1_500_000_000]]] * 2, [found["boxes"], reloaded["boxes"]]
      refute_includes first["elements"], "img"
      assert_equal 0, narrow["overflow"]
    end
  end
end
