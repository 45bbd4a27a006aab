# frozen_string_literal: true

require_relative "support/viewer_test_case"

# The viewer's tables of a boot and a test suite equal the report's, under the same filters.
class ViewerBootTest < ViewerTestCase
  MAIN = "<main>@/app/main.rb:0:3"
  STEP = "#{MAIN};Rails::Initializable::Initializer#run@/gems/railties-8.0.0/lib/init.rb:1:2;" \
         "block in <class:App>@/app/config/application.rb:5"
  PROGRAM = "#{MAIN};Kernel#require;<top (required)>@/app/worker.rb:0:4"
  HTTP = "Net::HTTP#get@/usr/lib/ruby/3.4.0/net/http.rb:1:2"

  BOOT = <<~SCRIPT
    fact|engine|inproc
    fact|directory|/app
    process|1
    thread|1||main
    thread|2|loader
    sample|1|0|100|running|#{LOAD}
    sample|1|100|150|idle|#{LOAD};Kernel#sleep
    sample|1|250|70|running|#{LOAD};Kernel#require
    sample|1|320|180|running|#{LOAD};Kernel#require;<top (required)>@/gems/inner-1.0/lib/inner.rb:0:1
    sample|1|500|90|running|#{STEP}:6|initializer=warm
    sample|1|590|210|idle|#{STEP}:7;#{HTTP};IO#wait_readable|initializer=warm
    sample|1|800|60|running|#{MAIN};I18n.t@/gems/i18n-1.0/i.rb:1:2|locale_file=/gems/outer-1.0/en.yml
    sample|1|860|640|running|#{PROGRAM}
    sample|2|0|330|running|Loader#run@/app/loader.rb:1:2;Kernel#require;<top (required)>@/gems/late-1.0/late.rb:0:1
    sample|2|330|200|running|Loader#run@/app/loader.rb:1:3
    span|1|585|230|http: GET example.test|initializer=warm|#{STEP}:7;#{HTTP}
    end|1500|0|1500|1500
  SCRIPT

  HOOK = "RSpec::Core::Example#run@/gems/rspec-core-3.0.0/e.rb:1:2;" \
         "RSpec::Core::Example#run_before_example@/gems/rspec-core-3.0.0/e.rb:7:8;block in <main>@/app/b_spec.rb:2:3"
  RUNNER = "FactoryBot::FactoryRunner#run@/gems/factory_bot-6.0/r.rb:1:2"
  OTHER = "example=other (b_spec.rb:9),location=b_spec.rb:9"

  # A second worker has a hook with a cascade, a sleep and a network call.
  PARALLEL = SUITE.sub(/^end.*\n/, <<~SCRIPT)
    thread|3|worker
    sample|3|0|90|running|#{LOAD}
    sample|3|300|160|running|#{HOOK};#{RUNNER}|#{OTHER},factory=order
    sample|3|460|130|idle|#{HOOK};Kernel#sleep|#{OTHER}
    sample|3|590|120|idle|#{EXAMPLE};#{HTTP};IO#wait_readable|#{OTHER}
    span|3|300|410|example: other (b_spec.rb:9)|#{OTHER}
    span|3|300|160|factory: order|#{OTHER},factory=order|#{HOOK}
    span|3|310|30|factory: user|#{OTHER},factory=user
    span|3|350|40|factory: user|#{OTHER},factory=user
    span|3|590|125|http: GET example.test|#{OTHER}|#{EXAMPLE};#{HTTP}
    end|1000|0|1000|1000
  SCRIPT

  def rows(list, time, &block)
    list.to_a.map { |row| [nanoseconds(row[time]), *block.call(row)] }.sort
  end

  def waits(list)
    rows(list, "seconds") { [_1["count"].to_i, _1["name"], place(_1)] }
  end

  def assert_boot(tables, file, filters)
    json = report(file, "--by", "require", *filters)
    assert_equal json["groups"].map { [nanoseconds(_1["total"]), nanoseconds(_1["self"]), _1["gem"]] },
                 tables["by-require"].map { _1.values_at(0, 1, 3) }, filters
    boot = json.fetch("boot")
    assert_equal rows(boot["gems"], "total") { [nanoseconds(_1["later"]), _1["name"]] },
                 tables["boot-gems"].map { |*times, name| [*times, name[/\S+/]] }.sort, filters
    assert_equal rows(boot["initializers"], "total") { [_1["name"], place(_1)] }, tables["boot-initializers"].sort
    assert_equal rows(boot["files"], "total") { _1["name"] }, tables["boot-files"].sort, filters
    assert_equal waits(boot["waits"]), tables["boot-waits"].sort, filters
  end

  def factory_cells(row)
    makes = row["makes"].map { "#{_1["count"]} #{_1["name"]}" }.join(", ")
    [*row.values_at("count", "direct", "name"), makes, place(row)]
  end

  def assert_suite(tables, file, filters)
    suite = report(file, *filters).fetch("tests")
    examples = rows(suite["slowest"], "seconds") { [_1["phases"].max_by(&:last).first, _1["name"], _1["location"]] }
    assert_equal examples, tables["by-example"].sort, filters
    assert_equal rows(suite["factories"], "seconds") { factory_cells(_1) }, tables["by-factory"].sort, filters
    assert_equal rows(suite["phases"].select { _2.positive? }, 1, &:first), tables["by-phase"].sort, filters
    assert_equal rows(suite["setup"], "total") { [_1["phase"], place(_1)] }, tables["by-setup"].sort, filters
    assert_equal waits(suite["waits"]), tables["tests-waits"].sort, filters
  end

  def test_a_boot
    file = recording(BOOT)
    selections = { "" => [], "threads=1" => %w[--thread loader], "states=3" => %w[--state idle],
                   "labels=initializer&labels=warm" => %w[--label initializer=warm],
                   "from=120000000&to=700000000" => %w[--from 120ms --to 700ms],
                   "from=330000000&to=900000000" => %w[--from 330ms --to 900ms] }
    shown = []
    each_selection(file, %w[boot], selections) do |tables, filters, _|
      assert_boot(tables, file, filters)
      shown << tables
    end
    assert_equal selections.size, shown.uniq.size
    assert_equal([[230_000_000, 1], [150_000_000, 0]], shown.first["boot-waits"].map { _1.first(2) })
  end

  def test_a_suite
    file = recording(PARALLEL)
    selections = { "" => [], "threads=2" => %w[--thread worker], "states=3" => %w[--state idle],
                   "labels=factory&labels=user" => %w[--label factory=user],
                   "from=320000000&to=850000000" => %w[--from 320ms --to 850ms] }
    shown = []
    each_selection(file, %w[tests], selections) do |tables, filters, view|
      assert_suite(tables, file, filters)
      refute_includes view["elements"], "img"
      shown << tables
    end
    assert_equal selections.size, shown.uniq.size
    assert_includes shown.first["by-example"], [300_000_000, "factories", "<img> is slow", "a_spec.rb:3"]
    assert_includes shown.first["by-factory"].map { _1.first(5) }, [160_000_000, 1, 1, "order", "2 user"]
  end

  def test_a_real_boot_and_suite
    File.write(scratch("a_test.rb"), <<~RUBY)
      %w[minitest/autorun net/http optparse rdoc].each { |name| require name }
      class ATest < Minitest::Test
        def setup; sleep 0.01; end
        3.times { |n| define_method("test_\#{n}") { 200_000.times { "x" * n } } }
      end
    RUBY
    rblens!("record", "-o", "a.rbl", "--", RbConfig.ruby, "a_test.rb")
    from = (report("a.rbl")["boot"]["total"] * 500).floor
    selections = { "" => [], "from=#{from}000000" => ["--from", "#{from}ms"] }
    each_selection("a.rbl", %w[boot tests], selections) do |tables, filters, _|
      json = report("a.rbl", "--by", "require", *filters)
      assert_equal rows(json["groups"], "total") { [nanoseconds(_1["self"]), _1["gem"]] },
                   tables["by-require"].map { _1.values_at(0, 1, 3) }.sort
      assert_equal rows(json["tests"]["phases"].select { _2.positive? }, 1, &:first), tables["by-phase"].sort
      assert_equal waits(json["tests"]["waits"]).map { _1.first(3) }, tables["tests-waits"].map { _1.first(3) }.sort
    end
  end

  def test_a_selection_without_loading_or_tests_says_so
    _, boot, tests = views(export(recording(SUITE), ".html"), "open:tab=boot&from=900000000", "open:tab=tests&to=100")
    assert_equal ["Nothing that is selected was loading a file.", "Nothing that is selected is part of a test."],
                 [boot["warnings"].last, tests["warnings"].last]
  end
end
