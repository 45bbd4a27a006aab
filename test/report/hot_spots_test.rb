# frozen_string_literal: true

require_relative "findings_support"

# The findings about time on a CPU.
class HotSpotsTest < RbLensTest
  include FindingsSupport

  def in_gem(name, line, gem: "prawn")
    "#{name}@/usr/lib/gems/#{gem}-2.5.0/lib/#{gem}.rb:#{line}:#{line + 1}"
  end

  def test_c_calls_blocks_and_gc_belong_to_the_ruby_line_in_a_gem_too
    block = "block in Pdf.draw@/usr/lib/gems/prawn-2.5.0/lib/pdf.rb:8:8"
    found = rows([500, "running", "#{GEM}:8;String#tr"], [200, "running", "#{GEM}:8;Array#each;#{block}"],
                 [200, "gc", "#{GEM}:8;String#tr;(garbage collection)"], [100, "running", JOB])
    assert_equal [["Pdf.draw", 8, 0.9]], places(found)
    assert_equal [4, ""], [found.first.dig("entry", "line"), found.first["next_step"]]
    assert_equal "Pdf.draw (prawn-2.5.0/lib/pdf.rb:8) takes 900ms, 90.0% of main's time; 77.8% of it is in " \
                 "String#tr; 22.2% of it is garbage collection that it sets off. " \
                 "Called through Job#run (/app/job.rb:4).",
                 found.first["text"]
  end

  def test_a_line_that_mostly_collects_garbage_is_gc_pressure
    found = rows([400, "gc", "#{JOB};Array#map;(garbage collection)"], [600, "running", JOB])
    assert_equal([["gc_pressure", 4, 1.0]], found.map { _1.values_at("kind", "line", "seconds") })
  end

  def test_one_collection_is_not_blamed_on_the_line_that_it_fell_on
    flat = running((1..20).to_h { |n| ["#{JOB};step#{n}@/app/steps.rb:#{n}:#{n}", 10] })
    assert_empty(rows([200, "gc", "#{GEM}:8;(garbage collection)"], *flat).filter_map { _1["function"] })
  end

  def test_middleware_around_the_app_is_no_cause
    around = "#{in_gem("Server#run", 1)};#{in_gem("Tracer#call", 5)}"
    found = rows(*running((1..9).to_h { |n| ["#{around};step#{n}@/app/steps.rb:#{n}:#{n}", 100] }))
    assert_equal([nil], found.map { _1["function"] })
  end

  def test_gc_that_is_set_off_everywhere_is_reported_for_the_little_that_one_line_saves
    stretches = Array.new(20) { |n| "#{JOB};m#{n}@/app/m.rb:#{n + 1}:#{n + 1}" }
                     .flat_map { [[35, "running", _1], [15, "gc", "#{_1};(garbage collection)"]] }
    assert_equal [0.015, 0.3], rows(*stretches).find { _1["kind"] == "gc_pressure" }.values_at("seconds", "share")
  end

  def test_time_goes_to_the_gem_that_spent_it_and_not_to_one_that_wraps_it
    found = rows([1000, "running", "#{JOB};#{in_gem("Tracer.wrap", 3, gem: "tracer")};#{in_gem("Pdf.fill", 9)}"])
    assert_equal [["Pdf.fill", 10, 1.0]], places(found)
  end

  def test_cost_that_is_spread_out_is_given_the_method_under_which_it_gathers
    parse = "#{JOB};Integer#times;block in Job#run@/app/job.rb:4:5;#{in_gem("Pdf.open", 1)};#{in_gem("Pdf.parse", 5)}"
    found = rows(*running((1..9).to_h { |n| ["#{parse};#{in_gem("Pdf.rule#{n}", n * 10)}", n == 3 ? 120 : 100] }),
                 [80, "running", JOB])
    assert_equal [["Pdf.parse", 6, 0.92]], places(found)
    assert_match(/the hottest part, with 13\.0% of it, is Pdf\.rule3 /, found.first["text"])
    assert_match(/through Job#run \(\S+:5\) > Pdf\.open \(prawn\.rb:2\)/, found.first["text"])
    assert_match(/inside a loop/, found.first["next_step"])
  end

  def test_a_flat_profile_gets_no_cause
    [10, 40].each do |count|
      found = rows(*running((1..count).to_h { |n| ["#{JOB};step#{n}@/app/steps.rb:#{n}:#{n}", 50 + (n % 5)] }))
      assert_equal [[nil, nil, 0.054]], places(found)
      assert_equal ["cpu_bound", ""], found.first.values_at("kind", "next_step")
      assert_includes found.first["text"], "no method stands out"
    end
  end

  def test_two_causes_get_a_finding_each_and_a_caller_does_not_get_its_callees_time
    found = rows([600, "running", JOB], [400, "running", "Job#run@/app/job.rb:1:5;Mail.send@/app/mail.rb:1:2"])
    assert_equal [["Job#run", 4, 0.6], ["Mail.send", 2, 0.4]], places(found)
  end

  def test_the_kind_of_problem_follows_from_the_c_method
    { "Array#include?" => ["cpu_bound", /searches a collection item by item, inside a loop/],
      "Hash#merge" => ["cpu_bound", /copies a whole object, inside a loop/],
      "Class#new;Regexp#initialize" => ["slow_regexp", /builds a regexp/],
      "Regexp#match?" => ["slow_regexp", /matches a regexp/],
      "String#gsub" => ["cpu_bound", /is in String#gsub\.\z/] }.each do |method, (kind, text)|
      found = findings([1000, "running", "#{JOB};Array#each;block in Job#run@/app/job.rb:4:5;#{method}"])
      assert_equal [kind], found.keys
      assert_match text, found[kind]
    end
    refute_match(/loop/, findings([1000, "running", "#{JOB};Array#include?"]).fetch("cpu_bound"))
  end

  def test_two_lines_of_a_method_with_one_pattern_are_one_cause
    found = rows(*running("#{GEM}:8;Array#include?" => 550, "#{GEM}:9;Array#include?" => 450))
    assert_equal [["Pdf.draw", 8, 1.0]], places(found)
    found = rows(*running("#{GEM}:8;Array#include?" => 550, "#{GEM}:9;Regexp#match?" => 450))
    assert_equal [["Pdf.draw", 8, 0.55], ["Pdf.draw", 9, 0.45]], places(found)
  end

  def test_logging_is_charged_to_the_line_that_logs
    logger = "Logger#info@/usr/lib/ruby/3.4.0/logger.rb:1:2;Logger#add@/usr/lib/ruby/3.4.0/logger.rb:5:6"
    found = rows([500, "running", "#{JOB};#{logger}"], [200, "idle", "#{JOB};#{logger};IO#write"],
                 [300, "running", "#{GEM}:8"])
    assert_equal([["logging", 4, 0.7], ["cpu_bound", 8, 0.3]], found.map { _1.values_at("kind", "line", "seconds") })
    refute_includes findings([1000, "running", "#{in_gem("Rails::Rack::Logger#call", 1)};#{JOB}"]), "logging"
  end

  def test_loading_is_charged_to_the_line_that_requires
    require_of = "Kernel#require@/usr/lib/ruby/3.4.0/rubygems/core_ext/kernel_require.rb:1:2;Kernel#require"
    top = "#{JOB};#{require_of};#{in_gem("<top (required)>", 2)}"
    found = rows([700, "running", "#{top};#{require_of}"], [100, "running", "#{JOB};#{require_of}"],
                 [200, "running", JOB])
    assert_equal ["slow_boot", "<top (required)>", 3, 0.8, 0.8],
                 found.first.values_at("kind", "function", "line", "seconds", "share")
    refute_includes findings([1000, "running", "#{top};#{in_gem("Pdf.run", 5)}"]), "slow_boot"
    refute_includes findings([1000, "running", "#{JOB};#{require_of};<top (required)>@/app/b.rb:0:3"]), "slow_boot"
  end

  def test_the_text_is_short_whatever_the_names
    ["n" * 400, "%FF" * 400].each do |name|
      frames = Array.new(30) { |n| "#{name}#{n}@/gems/g#{n}-1.0/#{name}.rb:1:2" }
      text = rows([1000, "running", "#{JOB};#{frames.join(";")};Array#include?"]).first["text"]
      assert_operator text.size, :<, 700
      assert_match(/look items up in that\.\z/, text)
    end
  end

  def test_a_path_marks_the_recursion_that_it_leaves_out
    walk = in_gem("Tree.walk", 1)
    text = rows([1000, "running",
                 "#{JOB};#{walk};#{in_gem("Tree.visit", 5)};#{walk};#{in_gem("Tree.leaf", 9)}"]).first["text"]
    assert_includes text, "Job#run (/app/job.rb:4) > ... > Tree.visit (prawn.rb:6) > Tree.walk (prawn.rb:2)."
  end
end
