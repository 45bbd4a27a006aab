# frozen_string_literal: true

require "cgi"
require_relative "../report/recordings"

# What GitHub's own Markdown library makes of our pages.
class MarkdownExportTest < RbLensTest
  include Recordings

  NAMES = ["a|b`c*d_e_", "</script><img src=x onerror=alert(1)>", "[x](http://example.com) @all `",
           "&amp;\\|~~x~~"].freeze

  def rendered(*command)
    rblens!(*command, "-o", "out.md")
    run!(tool("cmark-gfm"), "--unsafe", *%w[table autolink strikethrough].flat_map { ["-e", _1] }, "out.md").out
  end

  def text_of(html)
    CGI.unescapeHTML(html.gsub(/<[^>]*>/, ""))
  end

  def rows(html)
    html.scan(%r{<tr>.*?</tr>}m).map { |row| row.scan(%r{<td.*?>(.*?)</td>}m).flatten.map { text_of(_1) } }
  end

  def test_it_has_the_findings_and_the_reports_numbers
    html = rendered("export", recording)
    assert_includes rows(html), ["30.0% (300ms)", "50.0% (500ms)", "Cart#total", "cart.rb:10"]
    report(recording)["findings"].each do |finding|
      assert_includes text_of(html), finding["text"].delete_suffix(" #{finding["next_step"]}")
    end
    assert_includes text_of(html), "1 more thread"
  end

  def test_names_stay_text_in_a_report_and_in_a_diff
    before = recording("process|1\nthread|1\nsample|1|0|900|running|plain\nend|900|0|900|900", name: "before.rbl")
    NAMES.each do |name|
      coded = name.bytes.map { format("%%%02X", _1) }.join
      after = recording("fact|command|#{coded}\nprocess|1\nthread|1|#{coded}\n" \
                        "sample|1|0|900|running|#{coded}@#{coded}:1:2\nend|900|0|900|900")
      [rendered("export", after), rendered("diff", before, after)].each do |html|
        assert_empty html.scan(/<(\w+)/).flatten - %w[h3 h4 p strong code span sub table thead tbody tr th td]
        assert_includes rows(html).flatten, name
      end
      assert_includes text_of(rendered("export", after)), "Hot line. #{name} (#{name}:2) takes"
    end
  end
end
