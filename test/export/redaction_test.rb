# frozen_string_literal: true

require "zlib"
require_relative "support/export_test_case"
require_relative "../report/recordings"

# An export may be shared, so it names nothing that only the filtered-out work had.
class RedactionTest < ExportTestCase
  include Recordings

  EXTENSIONS = %w[.html .md .json.gz .pb.gz .speedscope.json .collapsed .svg .callgrind .cpuprofile .dot .dump
                  .otlp].freeze
  SECRET = "Secret#run@secret.rb:1:2"

  # All that is to be removed has "secret" in its name. It holds the GVL while `main` waits.
  SCRIPT = <<~SCRIPT
    process|700
    thread|1||main focus
    thread|2|secret-thread
    sample|1|0|200|running|#{TOTAL}:12|team=shop
    sample|1|200|700|waiting|#{TOTAL}:13|team=shop
    sample|1|900|100|running|#{MAIN};#{SECRET}|user=secret-user
    span|1|0|200|checkout|team=shop|#{TOTAL}:12
    span|1|900|100|secret-wrapper|user=secret-user|#{MAIN}
    span|1|910|80|secret-unplaced|user=secret-user
    sample|2|0|200|idle|#{SECRET};Kernel#require;<top (required)>@/gems/secret-1.0/lib/secret.rb:0:1;Kernel#sleep
    sample|2|200|700|running|#{SECRET}|job=SecretJob
    span|2|300|1|sql: secret|job=SecretJob|#{SECRET}
    request|2|200|700|job|SecretJob|SecretError
    raise|2|300|400|500|SecretError|#{SECRET}|job=SecretJob
    end|1000|3|1000|1000
  SCRIPT

  # A page's samples are gzipped, in base64.
  def contents(path)
    bytes = File.binread(path)
    return Zlib.gunzip(bytes) if path.end_with?(".gz")

    packed = bytes[/id="samples">([^<]*)/, 1]
    packed ? bytes + Zlib.gunzip(packed.unpack1("m")) : bytes
  end

  def test_no_format_names_what_a_filter_removed
    file = recording(SCRIPT)
    assert_match(/secret-thread.*Secret#run/m, contents(export(file, ".html")))
    [%w[--ignore Secret], %w[--focus Cart], %w[--label team=shop], %w[--thread main --thread nobody --to 900ms],
     %w[--state waiting], %w[--focus Cart --app-only]].product(EXTENSIONS) do |filters, extension|
      assert_empty contents(export(file, extension, *filters)).scan(/.{0,40}secret.{0,20}/in), [*filters, extension]
    end
  end

  def test_the_wait_keeps_its_figures_and_a_report_still_names_the_holder
    file = recording(SCRIPT)
    assert_includes File.read(export(file, ".md", "--thread", "main")).delete("\\"),
                    "main waited 700ms for the GVL, 70.0% of its time; for 100.0% of it (filtered out) held it"
    assert_equal [["main", "secret-thread", "Secret#run", 0.7]], blame(report(file, "--thread", "main"))
  end

  def test_ignore_drops_a_span_only_if_all_of_its_work_is_ignored
    file = recording(SCRIPT.sub("end|", "span|1|800|200|partly\nspan|1|950|1|brief\nend|"))
    assert_equal %w[brief checkout partly], report(file, "--ignore", "Secret")["spans"].keys.sort
  end

  def test_a_locks_holder_is_not_named
    File.write(scratch("app.rb"), <<~RUBY)
      lock = Mutex.new
      def secret_work; sleep(0.3); end
      Thread.new { lock.synchronize { secret_work } }.name = "secret-thread"
      sleep 0.001 until lock.locked?
      lock.synchronize { nil }
    RUBY
    rblens!("record", "-o", "app.rbl", "--", RbConfig.ruby, "app.rb")
    timing { assert_match(/secret/, report("app.rbl", "--thread", "main")["findings"].map { _1["text"] }.join) }
    %w[.md .html].each { refute_match(/secret/, contents(export("app.rbl", _1, "--thread", "main"))) }
  end
end
