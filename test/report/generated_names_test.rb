# frozen_string_literal: true

require_relative "recordings"

class GeneratedNamesTest < RbLensTest
  include Recordings

  GENERATED = {
    "_app_views_orders_index_html_erb__4027395018273645019_1240" => "_app_views_orders_index_html_erb",
    "View#_app_views_a__row_html_erb___402739501827364_8" => "View#_app_views_a__row_html_erb",
    "block (2 levels) in #<Class:0x00007f2a1c0b8d10>#_t_erb__4027395018_70123456789012" =>
      "block (2 levels) in #<Class>#_t_erb",
    "Tilt::CompiledTemplates#__tilt_8" => "Tilt::CompiledTemplates#__tilt",
    "#<Class:#<Cart:0x000055d0c0ffee00>>#total" => "#<Class:#<Cart>>#total",
    "#<Module:0x000055d0c0ffee00>::Row.build" => "#<Module>::Row.build",
    "User#__temp__e616d656" => "User#name", "User#__temp__9646=" => "User#id=",
    "Time.__simple_stub__now__2360" => "Time.__simple_stub__now",
    "Cart#__old_total_1240" => "Cart#__old_total",
    "Cart#hook_70123456789012_call" => "Cart#hook_call",
    "Cart#original_9f86d081884c7d659a2feaa0c55ad015" => "Cart#original"
  }.freeze

  WRITTEN = %w[Digest#sha_256 Parser#_reduce_123 Migration#up_20250131120000 Cart#__send__ Cart#_ Cart#__temp__x
               Cart#<=> Table#at:0x12345678 Utf_8#valid? Cart#deadbeef_1].freeze

  def profile_of(*stacks)
    samples = stacks.map.with_index { |stack, index| "sample|1|#{index * 10}|10|running|#{stack}\n" }
    recording("fact|directory|/app\nprocess|1\nthread|1||main\n#{samples.join}end|#{stacks.size * 10}")
  end

  def names(file)
    report(file)["functions"].map { |function| function["name"] }
  end

  def collapsed(file)
    rblens!("export", file, "--format", "collapsed").out.lines(chomp: true)
  end

  def test_generated_names_lose_what_varies_and_written_ones_stay
    file = profile_of(*(GENERATED.keys + WRITTEN).map { |name| "#{name}@a.rb:1:2" })
    assert_equal (GENERATED.values + WRITTEN).sort, names(file).sort
  end

  def test_imported_names_lose_it_too
    File.write(scratch("a.collapsed"), GENERATED.keys.map { |name| "#{name} 1000\n" }.join)
    assert_equal GENERATED.values.sort, names("a.collapsed").sort
  end

  def test_functions_that_become_equal_are_one
    file = profile_of(*%w[111111_24 222222_48].map { |id| "run@a.rb:1:2;_a_erb__#{id}@a.erb:0:3;String#*" })
    rows = report(file)["functions"].map { |function| function.values_at("name", "total") }
    assert_equal [["String#*", 0.02], ["_a_erb", 0.02], ["run", 0.02]], rows.sort
  end

  def test_formats_of_names_alone_tell_the_bodies_of_files_apart
    file = profile_of(*%w[/app/quick.rb /usr/gems/rack-3.2.9/lib/rack.rb].map do |path|
      "<main>@/app/a.rb:0:1;<top (required)>@#{path}:0:1"
    end)
    assert_equal ["<main>;<top (required)> (quick.rb) 10000", "<main>;<top (required)> (rack-3.2.9/lib/rack.rb) 10000"],
                 collapsed(file)
    assert_includes rblens!("export", file, "--format", "flamegraph").out, "(required)&gt; (quick.rb)</text>"
  end

  def test_main_has_its_file_but_for_that_of_the_one_script
    file = profile_of("<main>@/app/a.rb:0:1;<main>@/app/b.rb:0:1;block in <main>@/app/b.rb:1:2")
    assert_equal ["<main>;<main> (b.rb);block in <main> (b.rb) 10000"], collapsed(file)
    assert_equal ["<main> (a.rb) 10000", "<main> (b.rb) 10000"],
                 collapsed(profile_of("<main>@/app/a.rb:0:1", "<main>@/app/b.rb:0:1"))
  end
end
