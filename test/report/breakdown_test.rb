# frozen_string_literal: true

require_relative "recordings"

# report --by, --callers and --callees.
class BreakdownTest < RbLensTest
  include Recordings

  SERVER = "Web#call@/gems/web-2.0/lib/web.rb:1:2"
  CART = "#{SERVER};Cart#total@/app/cart.rb:2"
  FORMAT = "Money#format@/gems/money-1.0/lib/money.rb:5"
  BLOCK = "Array#each@<internal%3Aarray>:1:2;block in Cart#total@/app/cart.rb:3:4"
  PRICE = "Item#price@/app/item.rb:1:2"
  SCRIPT = <<~SCRIPT
    fact|directory|/app
    process|1
    thread|1||main
    thread|2|worker
    sample|1|0|300|running|#{CART}:3;#{BLOCK};#{FORMAT}:6;String#gsub|route=cart
    sample|1|300|100|gc|#{CART}:3;#{BLOCK};#{FORMAT}:6;(garbage collection);(marking)|route=cart
    sample|1|400|50|running|#{CART}:3;Array#each@<internal%3Aarray>:1:2|route=cart
    sample|1|450|150|running|#{CART}:6;Array#map;#{PRICE};#{FORMAT}:7|route=%1B[2J
    sample|1|600|60|running|#{CART}:7
    sample|1|660|40|running|#{CART}:8;Kernel#require@/gems/loader-1.0/lib/loader.rb:1:2;Kernel#require
    sample|2|0|270|idle|#{PRICE};Set#add@/usr/lib/ruby/3.4.0/set.rb:1:2;Kernel#sleep
    sample|2|270|30|running|(lost)
    end|700
  SCRIPT

  def text(*options, script: SCRIPT)
    rblens!("report", recording(script), *options).out.sub(/\ARecorded .*\n\n/, "")
  end

  def rows(key, *options, script: SCRIPT)
    report(recording(script), *options).fetch(key).map(&:values)
  end

  def test_c_calls_gc_and_loading_go_to_the_gem_that_asked_and_not_to_a_wrapper
    assert_equal [["money", 0.55, "Money#format", "/gems/money-1.0/lib/money.rb", 6],
                  ["(standard library)", 0.27, "Set#add", "/usr/lib/ruby/3.4.0/set.rb", 2],
                  ["(app)", 0.15, "Cart#total", "/app/cart.rb", 7],
                  ["(unknown)", 0.03, nil, nil, nil]], rows("groups", "--by", "gem")
  end

  def test_by_file
    assert_equal <<~TEXT, text("--by", "file", "--thread", "main")
      By file
                 total  on a CPU  name, and its hottest line
         78.6%   550ms     550ms  money-1.0/lib/money.rb  72.7% in Money#format, line 6
         21.4%   150ms     150ms  cart.rb  40.0% in Cart#total, line 7
    TEXT
    assert_equal ["/app/cart.rb", 0.15], rows("groups", "--by", "file")[2].first(2)
  end

  def test_by_thread_tells_time_on_a_cpu_from_the_total
    assert_equal([["main", 0.7], ["worker", 0.3]], rows("groups", "--by", "thread").map { |row| row.first(2) })
    assert_match(/ 30\.0% +300ms +30ms  worker  90\.0% in Set#add /, text("--by", "thread"))
    assert_match(/ main .*\n  1 more \(--limit/, text("--by", "thread", "--limit", "1"))
  end

  def test_by_a_label_leaves_out_what_lacks_it
    assert_equal([["cart", 0.45], ["\e[2J", 0.15]], rows("groups", "--by", "route").map { |row| row.first(2) })
    assert_match(/150ms +-  \\x1B\[2J  100\.0% in Item#price .*\n  400ms \(40\.0%\) had no such label/,
                 text("--by", "route"))
  end

  def test_a_key_that_no_sample_has_is_refused_with_those_that_there_are
    assert_fails 1, /no sample has the label 'job'.* gem, file, thread, require, route\.$/,
                 "report", recording(SCRIPT), "--by=job"
    assert_fails 2, /--by is empty/, "report", recording(SCRIPT), "--by="
  end

  def test_callers_are_ruby_lines
    assert_equal <<~TEXT, text("--callers", "Item#price")
      Callers of Item#price
      420ms in all, 42.0% of the profile; 0s in its own code.
                 total  called from
         64.3%   270ms  no caller: the stack begins here
         35.7%   150ms  Cart#total (cart.rb:6), through Array#map
    TEXT
    assert_equal [["block in Cart#total", "/app/cart.rb", 4, nil, 0.4], ["Item#price", "/app/item.rb", 2, nil, 0.15]],
                 rows("callers", "--callers", "format")
  end

  def test_a_block_is_a_call_only_where_its_method_is_not_running
    script = SCRIPT.sub("(lost)", "Pool#run@/app/pool.rb:1:9;block in Cart#total@/app/cart.rb:3:4")
    assert_equal([["Web#call", 0.7], ["Pool#run", 0.03]],
                 rows("callers", "--callers", "Cart#total", script: script).map { |row| row.values_at(0, -1) })
  end

  def test_callees_include_those_of_the_methods_blocks
    assert_equal <<~TEXT, text("--callees", "Cart#total")
      Callees of Cart#total
      700ms in all, 70.0% of the profile; 60ms in its own code.
                 total  calls
         64.3%   450ms  Array#each  from cart.rb:3
         57.1%   400ms  Money#format  from cart.rb:4
         21.4%   150ms  Array#map  from cart.rb:6
          5.7%    40ms  Kernel#require  from cart.rb:8
        Rows overlap where one call runs inside another.
    TEXT
  end

  def test_recursion_counts_once
    walk = "Tree#walk@tree.rb:1"
    script = <<~SCRIPT
      process|1
      thread|1||main
      sample|1|0|100|running|#{MAIN};#{"#{walk}:3;" * 40}#{walk}:2;String#<<
      sample|1|100|200|running|#{MAIN};#{walk}:3;#{walk}:4;#{walk}:3;#{walk}:2
      sample|1|300|100|running|#{MAIN};#{walk}:2
      end|400
    SCRIPT
    assert_equal([[30, 0.4], [3, 0.3], [4, 0.2]],
                 rows("callers", "--callers", "walk", script: script).map { |row| row.values_at(2, -1) })
    assert_equal([[3, "Tree#walk", 0.3], [4, "Tree#walk", 0.2], [2, "String#<<", 0.1]],
                 rows("callees", "--callees", "walk", script: script).map { |row| row.last(3) })
    assert_includes text("--callees", "walk", script: script), "400ms in all, 100.0% of the profile; 300ms in its own"
  end

  def test_a_wrong_name_gets_near_ones
    path = recording(SCRIPT)
    %w[Cart#totl cart#total Cart.total Basket#total ttoal].each do |name|
      assert_fails 1, /named like '#{name}'\. Did you mean: Cart#total$/, "report", path, "--callers", name
    end
    assert_fails 1, /named like 'Shelf'\. 'rblens report' lists/, "report", path, "--callees", "Shelf", "--json"
    assert_fails 1, /part of several names.*Array#each, Array#map/, "report", path, "--callees", "Array#"
    assert_fails 2, /name is empty/, "report", path, "--callers="
  end

  def test_json_is_the_whole_report_with_keys_added
    path = recording(SCRIPT)
    more = report(path, "--by", "gem", "--callers", "total", "--callees", "total")
    assert_equal(report(path), more.reject { |key, _| %w[groups callers callees].include?(key) })
    assert_equal([%w[name total function file line], %w[function file line through total],
                  %w[function file line callee total]],
                 more.values_at("groups", "callers", "callees").map { |list| list.first.keys })
  end
end
