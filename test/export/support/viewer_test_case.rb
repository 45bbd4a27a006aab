# frozen_string_literal: true

require_relative "export_test_case"
require_relative "../../report/recordings"

# What the tests of the viewer share. readers/viewer.js describes the actions.
class ViewerTestCase < ExportTestCase
  include Recordings

  SERVER = "Puma#run@/gems/puma-8.0/lib/puma.rb:1:2"
  MIDDLEWARE = Array.new(40) { "Layer#{_1}#call@/gems/#{%w[rack-3 railties-8][_1 % 2]}.0/lib/l.rb:1:2" }.join(";")
  INDEX = "#{SERVER};#{MIDDLEWARE};OrdersController#index@orders.rb:3"
  QUERY = "Relation#load@/gems/activerecord-8.1/lib/r.rb:1:2;Adapter#query@/gems/activerecord-8.1/lib/a.rb:1:2;PG#exec"

  # Two threads of a pool serve three requests and a job. The slowest has an N+1, and waits for the GVL.
  STORE = <<~SCRIPT
    process|700
    thread|1||main
    thread|2|puma srv tp worker with a long name 001
    thread|3|puma srv tp worker with a long name 002
    thread|4|rblens
    sample|1|0|1000|idle|#{SERVER};IO.select
    sample|4|0|1000|running|Saver#run@/gems/rblens-1.0/lib/saver.rb:1:2
    sample|2|0|100|running|#{INDEX}:4|user=ann
    sample|2|100|400|idle|#{INDEX}:7;#{QUERY}|user=ann
    sample|2|500|100|waiting|#{INDEX}:9|user=ann
    sample|2|600|200|idle|#{SERVER};Queue#pop
    sample|2|800|200|running|#{INDEX}:9|user=bob
    sample|3|0|150|idle|#{INDEX}:7;#{QUERY}|user=bob
    sample|3|150|330|idle|#{SERVER};Queue#pop
    sample|3|480|80|running|#{SERVER};MailJob#perform@mail.rb:1:2;String#gsub
    sample|3|560|440|idle|#{SERVER};Queue#pop
    request|2|0|600|http|OrdersController#index|200||||9000
    request|3|0|150|http|OrdersController#index|500||||100
    request|3|480|80|job|MailJob|Timeout::Error
    request|2|800|200|http|OrdersController#show|200
    span|2|50|500|view: index|user=ann|#{INDEX}:5
    #{Array.new(8) { "span|2|#{100 + (50 * _1)}|50|sql: SELECT 1|user=ann|#{INDEX}:7;#{QUERY}" }.join("\n")}
    span|3|0|150|sql: SELECT 2|user=bob|#{INDEX}:7;#{QUERY}
    #{Array.new(11) { "memory|#{100 * _1}|#{(50 + (_1 % 7)) << 20}|0|#{4 << 20}|#{1000 + _1}|9|9|9|#{_1}|1" }.join("\n")}
    end|1000|3|1000|1000
  SCRIPT

  LOAD = "<main>@/app/main.rb:0:1;Kernel#require;<top (required)>@/gems/outer-1.0/lib/outer.rb:0:2"
  EXAMPLE = "RSpec::Core::Example#run@/gems/rspec-core-3.0.0/e.rb:1:2;" \
            "block in RSpec::Core::Example#run@/gems/rspec-core-3.0.0/e.rb:3:4;block in <main>@/app/a_spec.rb:3:4"
  NAME = "<img> is slow (a_spec.rb:3)"

  # The example starts a thread that only waits.
  SUITE = <<~SCRIPT
    fact|engine|inproc
    fact|directory|/app
    process|1
    thread|1||main
    thread|2|helper
    sample|1|0|100|running|#{LOAD}
    sample|1|100|400|running|#{LOAD};Kernel#require;<top (required)>@/gems/inner-1.0/lib/<img>.rb:0:1
    sample|1|500|200|running|<main>@/app/main.rb:0:2;Kernel#require;<top (required)>@/gems/next-1.0/lib/next.rb:0:1
    sample|1|700|100|running|#{EXAMPLE}|example=#{NAME},location=a_spec.rb:3
    sample|1|800|200|running|#{EXAMPLE};FactoryBot::FactoryRunner#run@/gems/factory_bot-6.0/r.rb:1:2|example=#{NAME},location=a_spec.rb:3,factory=user
    sample|2|700|300|idle|Helper#run@/app/helper.rb:1:2;Kernel#sleep|example=#{NAME}
    span|1|700|300|example: #{NAME}|example=#{NAME},location=a_spec.rb:3
    span|1|800|200|factory: user|example=#{NAME},location=a_spec.rb:3,factory=user|#{EXAMPLE}
    end|1000|0|1000|1000
  SCRIPT

  TABLES = %w[by-holder by-gem by-span by-label-0 by-route by-job by-site by-class by-chain by-peak by-require boot-gems
              boot-initializers boot-files boot-waits by-example by-factory by-setup tests-waits].freeze
  EVERY_ROW = TABLES.map { "tables=#{_1}+x+x+99999" }.join("&")

  private

  # Yields the tables of the tabs for each part of an address, with the filters that mean the same.
  def each_selection(file, tabs, selections)
    actions = selections.keys.product(tabs).map { |hash, tab| "open:tab=#{tab}&#{hash}&request=0&#{EVERY_ROW}" }
    shown = views(export(file, ".html"), *actions).drop(1)
    selections.values.zip(shown.each_slice(tabs.size)) do |filters, own|
      yield Hash.new { [] }.merge(*own.map { _1["tables"] }), filters, own.first
    end
  end

  def place(row)
    [row["function"], row["file"] && "#{row["file"].sub(%r{\A/(gems|app)/}, "")}:#{row["line"]}"].compact.join(" ")
  end

  # What the page shows at first, and after each action.
  def views(page, *actions, browser: "chromium")
    result = read_with("viewer.js", %w[playwright-core], tool(browser), page, *actions)
    assert_empty result["problems"]
    result["views"]
  end

  def store
    recording(STORE, name: "store.rbl")
  end

  def nanoseconds(seconds)
    (seconds * 1e9).round
  end

  def reported(file, *filters)
    nanoseconds(weight(report(file, *filters)))
  end

  def assert_methods(view, file, *filters)
    functions = report(file, *filters)["functions"]
    expected = functions.map { |row| [nanoseconds(row["self"]), nanoseconds(row["total"]), row["name"]] }
    assert_equal expected.sort, view["rows"].map { |row| row.first(3) }.sort
  end
end
