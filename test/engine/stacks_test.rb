# frozen_string_literal: true

require_relative "../support/engine_helper"
require_relative "../support/skipped_lines"

# The names, lines and depth of recorded stacks.
class StacksTest < RbLensTest
  include EngineHelper
  include SkippedLines

  SHAPES = <<~RUBY
    def pause
      puts caller_locations.reverse.map(&:label).join(";")
      sleep 0.03
    end
    module Shop
      class Cart
        pause
        def total = [1].each { [2].each { pause } }
        def self.build = pause
        define_method(:made) { pause }
        def rescued = (begin; raise "x"; rescue; pause; end)
        def evaluated = eval("pause")
        alias sum total
      end
      module Tax
        def rate = pause
        module_function :rate
        public :rate
      end
    end
    cart = Shop::Cart.new
    cart.sum
    Shop::Cart.build
    cart.made
    cart.rescued
    cart.evaluated
    Shop::Tax.rate
    cart.extend(Shop::Tax).rate
    Class.new { def nameless = pause }.new.nameless
    def cart.own = pause
    cart.own
  RUBY

  NAMED = [%w[<module:Shop> <class:Cart>],
           ["Shop::Cart#total", "Array#each", "block in Shop::Cart#total", "Array#each",
            "block (2 levels) in Shop::Cart#total"],
           %w[Shop::Cart.build], %w[Shop::Cart#made], %w[Shop::Cart#rescued],
           %w[Shop::Cart#evaluated Kernel#eval Shop::Cart#evaluated], %w[Shop::Tax.rate], %w[Shop::Tax#rate],
           %w[nameless], %w[own]].map { |names| ["<main>", *names] }.freeze

  def test_functions_are_named_as_ruby_3_4_names_them
    recorded = record(code: SHAPES.gsub(/(def [\w.]+) = (.*?)( \}\.new.*)?$/, '\1; \2; end\3'))
    asleep = stacks(recorded.path).keys.select { |names| names.last(2) == %w[Object#pause Kernel#sleep] }
    assert_equal NAMED.sort, asleep.map { |names| names[0...-2].map { _1.delete_suffix(" (program.rb)") } }.sort
    own = recorded.out.lines(chomp: true).map { |line| line.split(";") }
    rubys = NAMED.map { |names| names.map { |name| name.sub("Shop::Cart#made", "block in <class:Cart>") } }
    assert_equal rubys, own if Gem::Version.new(RUBY_VERSION) >= Gem::Version.new("3.4")
  end

  def test_methods_from_one_define_method_block_are_told_apart
    recorded = record(code: <<~RUBY)
      def pause; sleep 0.03; end
      class Till
        def self.rates(*names)
          names.each { |name| define_method(name) { Hash.new { Hash.new { pause }[1] }[1] } }
        end
        rates :cheap, "de\#{:ar}"
        alias costly dear
        define_singleton_method(:open, proc { begin; raise; rescue; pause; end })
        define_method(:wrapped, &proc(&lambda { instance_eval { pause } }))
      end
      Till.new.then { |till| [till.cheap, till.costly, till.wrapped, Till.open] }
    RUBY
    asleep = stacks(recorded.path).keys.select { |names| names.last(2) == %w[Object#pause Kernel#sleep] }
    nested = %w[Till#cheap Till#dear].map { |name| [name, "block in #{name}", "block (2 levels) in #{name}"] }
    assert_equal [*nested, ["Till#wrapped", "block in Till#wrapped"], %w[Till.open]],
                 asleep.map { |names| names.grep(/Till/) }.sort
    assert_equal [scratch("program.rb"), 4], function(recorded.report, "Till#dear").values_at("file", "line")
  end

  def test_each_line_of_a_long_method_gets_its_own_time
    slow = [3, 20, 150, 399]
    body = (2..400).map { |line| slow.include?(line) ? "sleep 0.04" : "n = [n, #{line}].max + 1" }
    long = function(record(code: ["def long(n)", *body, "end", "long(0)"].join("\n")).report, "Object#long")
    assert_equal [scratch("program.rb"), 1], long.values_at("file", "line")
    timing { assert_equal slow, long["lines"].select { |_, seconds| seconds > 0.03 }.keys.map(&:to_i).sort }
  end

  def test_a_running_leaf_and_a_rescue_clause_have_their_current_lines
    lines = function(record(code: <<~RUBY).report, "Object#work")["lines"]
      def work(i = 0)
        i += 1 while i < 6_000_000
        raise "on"
      rescue
        i -= 1 while i > 0
      end
      work
    RUBY
    assert_equal %w[2 5], lines.max_by(2, &:last).map(&:first).sort
    timing { assert_operator lines.values_at("2", "5").sum, :>, 0.9 * lines.values.sum }
  end

  %w[auto signal].each do |scheduler|
    define_method("test_a_line_that_is_jumped_over_has_no_time_with_#{scheduler}") do
      assert_skipped_lines_have_no_time("--scheduler", scheduler)
    end
  end

  def test_a_c_method_has_no_file_or_line
    assert_equal [nil, nil, "cfunc"],
                 function(record(code: "sleep 0.02").report, "Kernel#sleep").values_at("file", "line", "kind")
  end

  def test_ten_thousand_frames_are_whole
    names = deepest(10_000)
    assert_equal ["<main>", *Array.new(10_000, "Object#down"), "Object#leaf", "Kernel#sleep"], names
  end

  def test_past_the_cap_the_root_and_the_leaf_are_kept
    names = deepest(30_000)
    assert_equal 16_384, names.size
    assert_equal ["<main>", "Object#down", "(truncated)", "Object#down", "Object#leaf", "Kernel#sleep"],
                 names.chunk(&:itself).map(&:first)
  end

  def test_compaction_is_under_the_stack_that_asked_for_it
    recorded = record("--interval", "200us", code: <<~RUBY)
      def tidy; GC.compact; end
      kept = []
      4.times { kept << Array.new(100_000) { |n| n.to_s }.each_slice(3).map(&:first); tidy }
    RUBY
    compacting = stacks(recorded.path).keys.select { |names| names.last == "(compacting)" }
    refute_empty compacting
    compacting.each { |names| assert_equal ["Object#tidy", "GC.compact", "(garbage collection)"], names[-4..-2] }
    assert_operator recorded.report.dig("samples", "lost").fetch("stale", 0), :<, 10
  end

  # Compiling the Regexp meets no safe point, and the match that follows changes the frame.
  def test_time_before_a_match_is_not_charged_to_the_match
    report = record("--interval", "250us", code: <<~'RUBY').report
      WORDS = (1..300).map { |n| "word#{n}" }.join("|")
      def find(n); "".gsub(/#{WORDS}#{n}/) { nil }; end
      3000.times { |n| find(n) }
    RUBY
    assert_operator total(report, "String#gsub"), :<, 0.3 * total(report, "Object#find")
  end

  # A new method often gets the very address of one that has just been freed.
  def test_a_reused_address_does_not_keep_its_old_name
    recorded = record("--interval", "100us", code: <<~'RUBY')
      300.times do |n|
        code = "def outer#{n}; inner#{n}; end; def inner#{n}; i = 0; i += 1 while i < 200_000; end"
        Class.new { class_eval(code) }.new.send("outer#{n}")
        GC.start(full_mark: n % 10 == 0)
      end
    RUBY
    pairs = stacks(recorded.path).keys.map { |names| names.grep(/\A(outer|inner)\d/) }
    pairs.select! { |names| names.size == 2 }
    assert_empty(pairs.reject { |outer, inner| outer.sub("outer", "inner") == inner })
    assert_operator pairs.uniq.size, :>, 200
  end

  private

  def deepest(depth)
    code = "def leaf; sleep 0.05; end; def down(n); n == 1 ? leaf : down(n - 1); end; down(#{depth})"
    stacks(record(code: code, env: { "RUBY_THREAD_VM_STACK_SIZE" => (8 << 20).to_s }).path).max_by(&:last).first
  end
end
