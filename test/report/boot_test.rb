# frozen_string_literal: true

require_relative "findings_support"

# The require tree, and the tables of a boot and a suite, on recordings whose every number is known.
class BootTest < RbLensTest
  include FindingsSupport

  MAIN = "<main>@/app/main.rb:0:1"
  BUNDLER = "Bundler.require@/gems/bundler-2.6.0/lib/bundler.rb:1:2;Array#each;" \
            "block in Bundler.require@/gems/bundler-2.6.0/lib/bundler.rb:2:3"
  STEP = "Rails::Initializable::Initializer#run@/gems/railties-8.0.0/lib/init.rb:1:2;BasicObject#instance_exec"
  RAILS_STEP = "#{MAIN};#{STEP};block in <class:Engine>@/gems/railties-8.0.0/lib/engine.rb:7:8"
  EXAMPLE = "RSpec::Core::Example#run@/gems/rspec-core-3.0.0/e.rb:1:2;" \
            "block in RSpec::Core::Example#run@/gems/rspec-core-3.0.0/e.rb:3:4"

  def file(path, line = 1, call: "Kernel#require")
    "#{call};<top (required)>@#{path}:0:#{line}"
  end

  def gem_file(name, line = 1)
    file("/gems/#{name}-1.0/lib/#{name}.rb", line)
  end

  # Each stretch is [milliseconds, stack, labels, state], of a process that was recorded from its start.
  def launched(*stretches, more: "")
    now = 0
    samples = stretches.map do |time, stack, labels, state|
      "sample|1|#{(now += time) - time}|#{time}|#{state || "running"}|#{stack}|#{labels}\n"
    end
    recording("fact|engine|inproc\nfact|directory|/app\nprocess|1\nthread|1||main\n#{samples.join}#{more}" \
              "end|#{now}|0|#{now}|#{now}")
  end

  def tree(path)
    report(path, "--by", "require")["groups"].map { |row| row.values_at("depth", "name", "total", "self") }
  end

  def gems(path)
    report(path).dig("boot", "gems").to_h { |row| [row["name"], row.values_at("require", "later")] }
  end

  def test_a_gem_has_all_that_it_requires_and_a_file_its_compilation
    outer = "#{MAIN};#{gem_file("outer", 2)}"
    path = launched([50, "#{MAIN};Kernel#require"], [100, outer], [30, "#{outer};Kernel#require"],
                    [200, "#{outer};#{gem_file("inner")}"], [120, "<main>@/app/main.rb:0:2;#{gem_file("next")}"])
    assert_equal [[0, "outer-1.0/lib/outer.rb", 0.38, 0.15], [1, "inner-1.0/lib/inner.rb", 0.23, 0.23],
                  [0, "next-1.0/lib/next.rb", 0.12, 0.12]], tree(path)
    assert_equal({ "outer" => [0.38, 0], "next" => [0.12, 0] }, gems(path))
    assert_match(/ 230ms +230ms {4}inner-1.0.*\n  1 more/,
                 rblens!("report", path, "--by", "require", "--limit", "2").out)
  end

  def test_compilation_in_a_loop_is_charged_to_no_file
    path = launched([300, "#{MAIN};#{BUNDLER};Kernel.require"], [100, "#{MAIN};#{BUNDLER};#{gem_file("a")}"])
    assert_equal [[0, "bundler-2.6.0/lib/bundler.rb:3", 0.3, 0.3], [0, "a-1.0/lib/a.rb", 0.1, 0.1]], tree(path)
  end

  def test_later_work_goes_to_the_gem_that_caused_it
    hook = "ActiveSupport::LazyLoadHooks#execute_hook@/gems/activesupport-8.0.0/h.rb:1:2"
    path = launched([10, "#{MAIN};#{gem_file("faker")}"], [40, RAILS_STEP, "initializer=finish"],
                    [70, "#{RAILS_STEP};#{hook};Audit.install@/gems/audit-1.0/a.rb:1:2", "initializer=finish"],
                    [500, "#{MAIN};I18n.t@/gems/i18n-1.0/i.rb:1:2", "locale_file=/gems/faker-1.0/en.yml"])
    assert_equal({ "faker" => [0.01, 0.5], "audit" => [0, 0.07], "railties" => [0, 0.04] }, gems(path))
    assert_match(/faker 510ms \(mostly locale files\).*locale files: shorten/, report(path)["findings"].first["text"])
    assert_includes tree(path), [0, "finish", 0.11, 0.11]
  end

  def test_the_apps_initializers_and_their_waits_are_named
    path = launched([300, "#{RAILS_STEP};#{file("/app/config/initializers/a.rb", 4, call: "Kernel#load")};" \
                          "Net::HTTP#get@/usr/lib/ruby/3.4.0/net/http.rb:1:2;IO#wait_readable", nil, "idle"],
                    [100, "#{RAILS_STEP};block in <top (required)>@/app/config/initializers/a.rb:8:9"],
                    [200, "#{MAIN};#{STEP};block in <class:App>@/app/config/application.rb:5:6", "initializer=warm"])
    json = report(path)
    assert_equal([["config/initializers/a.rb", 0.4, 4], ["warm", 0.2, 6]],
                 json.dig("boot", "initializers").map { _1.values_at("name", "total", "line") })
    assert_equal([["network", 0.3, 4]], json.dig("boot", "waits").map { _1.values_at("kind", "seconds", "line") })
    assert_equal([["slow_boot", 0.4, 4]], json["findings"].map { _1.values_at("kind", "seconds", "line") })
  end

  def test_only_a_gem_that_never_ran_is_unused
    loads = %w[idle used oj wrapper].map { |name| [100, "#{MAIN};#{gem_file(name)}"] }
    path = launched(*loads, [300, "#{MAIN};#{gem_file("wrapper")};#{gem_file("core")}"], [10, "#{MAIN};Oj.dump"],
                    [10, "#{MAIN};Used.run@/gems/used-1.0/u.rb:1:2;Core.run@/gems/core-1.0/c.rb:1:2"])
    assert_equal(["idle"], report(path).dig("boot", "gems").select { _1["unused"] }.map { _1["name"] })
  end

  def test_a_file_that_runs_the_program_is_not_a_boot
    runner = "Rails::Command::RunnerCommand#perform@/gems/railties-8.0.0/r.rb:1:2"
    ["#{MAIN};#{file("/app/worker.rb")}", "<main>@/gems/a-1.0/exe/a:0:1;#{gem_file("a")}",
     "#{MAIN};#{file("/gems/railties-8.0.0/lib/rails/commands.rb")}",
     "#{runner};#{file("/app/task.rb", call: "Kernel.load")}"].each do |outer|
      json = report(launched([100, "#{outer};#{gem_file("b")}"], [900, "#{outer};#{JOB}"]))
      assert_equal [nil, "cpu_bound"], [json["boot"], json["findings"].first["kind"]], outer
    end
    assert_equal 0.9,
                 report(launched([900, "#{MAIN};#{file("/app/data.rb")};#{JOB}"], [100, MAIN])).dig("boot", "total")
  end

  def test_without_spans_a_factory_counts_for_its_let
    let = "#{EXAMPLE};RSpec::Core::MemoizedHelpers::ThreadsafeMemoized#fetch_or_store@/gems/rspec-3.0.0/m.rb:1:2;" \
          "Cart#user@/app/a_spec.rb:7:8;FactoryBot::FactoryRunner#run@/gems/factory_bot-6.0.0/r.rb:1:2"
    json = report(launched([700, let], [300, "#{EXAMPLE};#{JOB};Kernel#sleep", nil, "idle"]))
    assert_equal [0.7, 0.3], json.dig("tests", "phases").values_at("factories", "examples")
    assert_equal ["slow_tests", 0.7, 8], json["findings"].first.values_at("kind", "seconds", "line")
  end

  def test_one_query_in_each_example_is_no_n_plus_one
    stack = "#{EXAMPLE};block in <top (required)>@/app/a_spec.rb:3:4"
    kinds = [1, 10].map do |each|
      labels = Array.new(100) { |index| "example=e#{index / each} (a_spec.rb:3),location=a_spec.rb:3" }
      spans = labels.each_with_index.map { |set, index| "span|1|#{index * 10}|9|sql: SELECT 1|#{set}|#{stack}\n" }
      report(launched(*labels.map { |set| [10, stack, set] }, more: spans.join))["findings"].map { _1["kind"] }
    end
    assert_equal([false, true], kinds.map { _1.include?("n_plus_one") })
  end
end
