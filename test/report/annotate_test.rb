# frozen_string_literal: true

require_relative "recordings"

class AnnotateTest < RbLensTest
  include Recordings

  SOURCE = <<~RUBY
    class Cart
      def total
        prices = items.map { |item| item.price }
    \tprices.sum # \e[2J
      end

      def tax = 0
    end
  RUBY
  METHOD = "<main>@/app/shop.rb:0:3;Cart#total@/app/cart.rb:2"
  SCRIPT = <<~SCRIPT
    process|1
    thread|1||main
    sample|1|0|100|running|#{METHOD}:3
    sample|1|100|500|running|#{METHOD}:3;Array#map;block in Cart#total@/app/cart.rb:3:3
    sample|1|600|200|running|#{METHOD}:4;Array#sum
    sample|1|800|200|running|Cart#tax@/app/cart.rb:7:7
    end|1000
  SCRIPT

  def annotate(method, source = SOURCE)
    File.binwrite(scratch("cart.rb"), source)
    rblens!("annotate", recording(SCRIPT), method, "--source-map", "/elsewhere=x", "--source-map", "/app/=.")
  end

  def test_a_line_counts_once_though_a_block_is_on_it_too
    assert_equal <<~'TEXT', annotate("Cart#total").out
      Cart#total  /app/cart.rb:2
      800ms in all, 80.0% of the profile; 600ms in its own code.
                 total     self   line
                                     2    def total
         75.0%   600ms    600ms      3      prices = items.map { |item| item.price }
         25.0%   200ms        -      4      prices.sum # \x1B[2J
                                     5    end
    TEXT
  end

  def test_a_bom_and_crlf_make_no_difference
    assert_equal annotate("Cart#total").out, annotate("Cart#total", "\uFEFF#{SOURCE.gsub("\n", "\r\n")}").out
  end

  def test_a_part_of_just_one_name_is_enough
    assert_equal annotate("Cart#total").out, annotate("total").out
    assert_fails 1, /part of several names.*Cart#total, Cart#tax/, "annotate", recording(SCRIPT), "Cart#t"
    assert_fails 1, /no sample has a method named like 'Shelf'/, "annotate", recording(SCRIPT), "Shelf"
    assert_fails 2, /name a recording and a method/, "annotate", recording(SCRIPT)
  end

  def test_a_file_shows_the_lines_of_all_its_methods
    assert_equal <<~'TEXT', annotate("cart.rb").out
      /app/cart.rb
      1s in all, 100.0% of the profile; 800ms in its own code.
                 total     self   line
                                     1  class Cart
                                     2    def total
         60.0%   600ms    600ms      3      prices = items.map { |item| item.price }
         20.0%   200ms        -      4      prices.sum # \x1B[2J
                                     5    end
                                     6
         20.0%   200ms    200ms      7    def tax = 0
                                     8  end
    TEXT
    %w[/app/cart.rb app/cart.rb ./cart.rb].each { |path| assert_equal annotate("cart.rb").out, annotate(path).out }
  end

  def test_a_path_must_be_the_end_of_just_one
    path = recording(SCRIPT.sub("/app/cart.rb:7", "/app/old/cart.rb:7"), name: "two.rbl")
    assert_fails 1, %r{end of several paths.* /app/cart.rb, /app/old/cart.rb$}, "annotate", path, "cart.rb"
    assert_match(%r{\A/app/old/cart.rb\n200ms}, rblens!("annotate", path, "old/cart.rb").out)
    assert_fails 1, %r{file named 'hop.rb'. Did you mean: /app/shop.rb$}, "annotate", path, "hop.rb"
    assert_fails 1, %r{file named 'lib/zebra.rb'.*--by file}, "annotate", path, "lib/zebra.rb"
  end

  def test_a_c_method_shows_its_callers
    assert_match(%r{100\.0% +200ms +200ms +Cart#total +/app/cart\.rb:4\n\z}, annotate("Array#sum").out)
  end

  def test_without_the_file_the_costs_are_still_listed
    run = rblens!("annotate", recording(SCRIPT), "Cart#total", "--source-map", "/ap=.")
    assert_match(%r{cannot read /app/cart\.rb: .*--source-map}, run.err)
    assert_match(/600ms +3\n.* 4\n\z/, run.out)
    assert_fails 2, /is not FROM=TO/, "annotate", recording(SCRIPT), "Cart#total", "--source-map", "/app"
  end
end
