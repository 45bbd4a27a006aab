# frozen_string_literal: true

require_relative "../support/engine_helper"
require_relative "../gem/profiling"

# What retained mode says of holders, of growth inside older objects, and of the peak.
class HoldersTest < RbLensTest
  include Profiling
  include EngineHelper

  HOLDERS = {
    "InConstant" => %w[Audit::SEEN Array], "InPrivateConstant" => %w[Audit::HIDDEN Hash],
    "InGlobal" => %w[$leaked Array], "InClassIvar" => %w[Registry.@entries Array],
    "InClassVariable" => %w[Registry.@@shared Array], "InIvar" => %w[$cache Cache @items Hash],
    "InClosure" => ["HOOK", "Proc", "local variable seen in make_closure", "Array"],
    "InMethod" => ["Widget#log", "Proc", "local variable log in <class:Widget>", "Array"],
    "InFiberLocal" => %w[Thread.current[:recent] Array], "InOtherThread" => %w[Thread.current[:theirs] Array],
    "InThreadVariable" => ["thread variable :pending", "Array"],
    "InSuspendedFiber" => %w[$fiber Fiber Thread.current[:paused] Array],
    "InStorage" => (%w[Fiber[:stored] Array] if Fiber.respond_to?(:[])), "InQueue" => %w[JOBS Thread::Queue],
    "InNested" => %w[ROUTES Array Cache @items Hash],
    "OnStack" => ["Thread.list", "Thread", "a local variable in leak_on_a_stack", "Array"]
  }.compact.freeze

  def site(report, name)
    report["sites"].find { |row| row["class"] == name } || flunk("no #{name} is in the report")
  end

  def kinds(report)
    report["findings"].map { |finding| finding["kind"] }
  end

  def test_each_kind_of_root_is_named_after_compaction
    recorded = record("--mode", "retained", file: File.join(WORKLOADS, "holders.rb"), ruby: ["-w"])
    HOLDERS.each do |name, chain|
      assert_equal [chain, 300], site(recorded.report, name).values_at("held_by", "holder_length"), name
    end
    refute_includes contents(recorded.path), "secret-"
    assert_empty(recorded.report["holders"].flat_map { _1["held_by"] }.grep(/RbLens/))
    text = rblens!("report", recorded.path, "--limit", "100").out
    assert_includes text, "  $cache > Cache > @items, a Hash of 300\n"
    assert_match(/^  The walk of [\d,]+ objects paused the program for \S+s[.;]/, text)
    assert_nil recorded.report["heap_walk"].fetch("stopped_by")
  end

  def test_the_finding_names_the_holder_also_when_one_object_in_ten_is_sampled
    [1, 10].each do |every|
      found = evaluate(<<~RUBY)
        module Audit; SEEN = []; end
        def handle; Audit::SEEN << { body: "x" * 2000 }; end
        RbLens.profile(mode: :retained, every: #{every}) { 1544.times { handle } }
      RUBY
      assert_includes found["findings"].first["text"], "Held by Audit::SEEN, an Array of 1,544."
      assert_equal %w[Audit::SEEN Array], site(found, "String")["held_by"]
    end
  end

  def test_weak_references_passing_ones_and_rblens_are_no_holders
    found = evaluate(<<~RUBY)
      Kept = Class.new; Returned = Class.new; Box = Struct.new(:inner)
      WEAK = ObjectSpace::WeakMap.new
      DEEP = Box.new(Box.new(Box.new([])))
      RbLens.profile(mode: :retained) do
        50.times { WEAK[kept = Kept.new] = kept; DEEP.inner.inner.inner << kept }
        ready = Queue.new
        Thread.new(DEEP.inner.inner.inner) { |passing| ready << passing.size; sleep }
        ready.pop
        $profile = RbLens.profile { Array.new(50) { Returned.new } }
        nil
      end
    RUBY
    assert_equal %w[DEEP Box inner Box inner Box inner Array], site(found, "Kept")["held_by"]
    assert_empty site(found, "Returned")["held_by"].grep_v(/\AThread|its stack|a local|\AArray\z|Fiber/)
  end

  def test_the_walk_calls_no_method_loads_nothing_and_prints_nothing
    found = evaluate(<<~RUBY)
      Kept = Class.new
      class Shy < Array
        %i[size length each hash inspect to_s class instance_variables].each { |name| define_method(name) { |*| abort name.to_s } }
        %i[name to_s constants const_get].each { |name| define_singleton_method(name) { |*| abort name.to_s } }
      end
      module Home; autoload :Later, "missing"; OLD = Shy.new; deprecate_constant :OLD; end
      ARGV.replace(["missing"])
      def unset; $never_set; end
      $shy = Shy.new
      RbLens.profile(mode: :retained) { 50.times { $shy << Kept.new; Home::OLD << +"x" if $VERBOSE.nil? } }
    RUBY
    assert_equal %w[$shy Shy], site(found, "Kept")["held_by"]
  end

  def test_no_getter_of_a_global_runs
    found, arguments = evaluate(<<~RUBY)
      Kept = Class.new
      alias $input_name $FILENAME
      ARGV.replace(["missing"])
      $kept = []
      [RbLens.profile(mode: :retained) { 50.times { $kept << Kept.new } }, ARGV]
    RUBY
    assert_equal [%w[missing], %w[$kept Array]], [arguments, site(found, "Kept")["held_by"]]
    assert_nil found["heap_walk"].fetch("stopped_by")
  end

  def test_forwarded_arguments_do_not_shift_the_names_of_locals
    found = evaluate(<<~RUBY)
      KEPT = Array.new(4) { Object.const_set("Kept\#{_1}", Class.new) }
      def wrap(...); cache = []; innocent = 1; other = 2; ->(x) { cache << x; innocent + other }; end
      $hooks = Array.new(4) { wrap(*1.._1) }
      RbLens.profile(mode: :retained) { 50.times { $hooks.zip(KEPT) { |hook, kind| hook.call(kind.new) } } }
    RUBY
    4.times { assert_equal ["local variable cache in wrap", "Array"], site(found, "Kept#{_1}")["held_by"].last(2) }
  end

  REMOVED = { "$stale << Audit" => %w[$stale Array Audit], "OLD = Audit" => %w[OLD Audit],
              "class Sub < Audit; end" => ["class Sub", "Audit"],
              "module Home; @last = Audit; end" => %w[Home.@last Audit] }.freeze

  def test_a_class_whose_constant_was_removed_is_held_by_what_refers_to_it
    REMOVED.each do |keep, chain|
      found = evaluate(<<~RUBY)
        %i[InConstant InIvar InNested InMethod InCurrent].each { Object.const_set(_1, Class.new) }
        $stale = []
        SOURCE = "class Audit; SEEN = []; @log = []; module Inner; ALL = []; end; prepend Module.new; end"
        RbLens.profile(mode: :retained) do
          Thread.new do
            TOPLEVEL_BINDING.eval(SOURCE)
            audit = Object.const_get(:Audit)
            audit::SEEN.concat(Array.new(50) { InConstant.new })
            audit::Inner::ALL.concat(Array.new(50) { InNested.new })
            audit.instance_variable_get(:@log).concat(Array.new(50) { InIvar.new })
            audit.class_eval("kept = Array.new(50) { InMethod.new }; define_method(:log) { kept }", "audit.rb")
            TOPLEVEL_BINDING.eval(#{keep.dump})
            Object.send(:remove_const, :Audit)
            TOPLEVEL_BINDING.eval(SOURCE)
            Audit.class_eval("kept = Array.new(50) { InCurrent.new }; define_method(:log) { kept }", "audit.rb")
            audit = nil
          end.join
        end
      RUBY
      { "InConstant" => %w[SEEN Array], "InIvar" => %w[@log Array], "InNested" => %w[Inner Audit::Inner ALL Array] }
        .each { |name, rest| assert_equal chain + rest, site(found, name)["held_by"] }
      assert_equal chain, site(found, "InMethod")["held_by"].first(chain.size)
      assert_equal "Audit#log", site(found, "InCurrent")["held_by"].first
    end
  end

  # No object is sampled, so no GC runs and the walk gets its shortest time. It has 30 million references to follow,
  # each to another page.
  def test_a_short_profile_of_a_large_heap_stops_the_walk_and_says_so
    found, text = evaluate(<<~RUBY)
      spread = Array.new(100_000) { [] }.each_slice(2000).map(&:first)
      ROWS = Array.new(600) { spread * 1000 }
      $deep = [[[["x" * 5000]]]]
      profile = RbLens.profile(mode: :retained, every: 10**9) { $deep[0][0][0][0] << "y" * 100_000; nil }
      [profile, profile.report]
    RUBY
    assert_equal "time", found["heap_walk"]["stopped_by"]
    assert_includes text, "It reached its time limit, so some holders are missing"
    timing { assert_operator found["heap_walk"]["pause"], :<, 0.5 }
  end

  def test_a_long_linked_list_is_held_by_its_head
    found = evaluate(<<~RUBY)
      class Link; def initialize(rest); @rest = rest; end; end
      $head = nil
      RbLens.profile(mode: :retained) { 50_000.times { $head = Link.new($head) } }
    RUBY
    assert_equal %w[$head Link @rest Link], site(found, "Link")["held_by"].first(4)
    assert_operator found["findings"].first["text"].size, :<, 400
  end

  def test_growth_inside_older_containers_is_counted_once
    [1, 1000].each do |every|
      found = evaluate(<<~RUBY)
        module Audit; LOG = "x" * 3_000_000; IDS = Array.new(1000, 1); INDEX = (1..200).to_h { [-_1, 1] }; end
        STILL = Array.new(1_000_000, 1)
        RbLens.profile(mode: :retained, every: #{every}) do
          100_000.times { |id| Audit::IDS << id; Audit::INDEX[id] = id; Audit::LOG << 65 }
          GC.compact
          Audit::LOG << "y" * 8_000_000
          nil
        end
      RUBY
      grown = found["sites"].select { _1["grown_bytes"] > 100_000 }.to_h { _1.values_at("held_by", "grown_bytes") }
      assert_equal [%w[Audit::IDS Array], %w[Audit::INDEX Hash], %w[Audit::LOG String]], grown.keys.sort
      assert_includes 8_100_000..13_000_000, grown[%w[Audit::LOG String]]
      assert_includes 790_000..1_300_000, grown[%w[Audit::IDS Array]]
      assert_match(/An older String grew by .* Audit::LOG, a String of 11.1 MB/, found["findings"].first["text"])
      assert_equal "memory_growth", kinds(found).first
    end
  end

  def bytes(report)
    report["sites"].sum { _1["bytes"] }
  end

  def test_filling_room_that_a_container_already_had_is_no_growth
    found = evaluate(<<~RUBY)
      BUFFER = String.new(capacity: 16 << 20) << "x" * 5000
      EMPTY = String.new(capacity: 16 << 20)
      INDEX = RUBY_VERSION >= "3.4" ? Hash.new(capacity: 50_000) : (1..10_000).to_h { [_1 - 1, 0] }
      REFILLED = Array.new(200_000, 1)
      RbLens.profile(mode: :retained) do
        10_000.times { BUFFER << 65; EMPTY << 65; INDEX[_1] = 1 }
        REFILLED.replace([])
        10.times { sleep 0.01 }
        REFILLED.fill(1, 0, 199_000)
        nil
      end
    RUBY
    assert_operator bytes(found), :<, 50_000
  end

  def test_growth_within_the_duration_counts_however_long_the_block_runs
    ["sleep 0.3", "130.times { sleep 0.01 }; LATE.concat(IDS); IDS.concat(LATE)"].each do |rest|
      found = evaluate(<<~RUBY)
        IDS = Array.new(1000, 1); LATE = Array.new(1000, 1); MORE = Array.new(200_000, 1)
        RbLens.profile(mode: :retained, duration: 0.025) { IDS.concat(MORE); #{rest}; nil }
      RUBY
      timing { assert_includes 1_600_000..2_500_000, bytes(found) }
    end
  end

  # What each of these adds to the process's memory, in MB.
  SHARING = { "$copy = $text.dup" => 0, "$text = $text[10..]" => 0, "$queue.shift" => 0,
              "$queue.shift(499_990); 5.times { sleep 0.01 }; GC.compact" => 0,
              "$shifted.reverse!.shift" => 0, "$copy = ('y' * 8_000_000).dup" => 8,
              "$copy = $text.dup; 5.times { sleep 0.01 }; $text.setbyte(0, 65)" => 8,
              "$queue.fill(1, 0, 1_500_000).shift" => 8 }.freeze

  def test_a_buffer_that_comes_to_be_shared_counts_only_if_it_is_new
    found = evaluate(<<~RUBY)
      def prepare
        $copy = nil; $text = "x" * 8_000_000; $queue = Array.new(500_000, 1); $shifted = Array.new(500_000, 1).tap(&:shift)
      end
      #{SHARING.keys}.map do |code|
        Thread.new { prepare }.join
        GC.start
        RbLens.profile(mode: :retained) { Thread.new { eval(code); nil }.join }
      end
    RUBY
    added = found.map { |report| report["sites"].reject { _1["class"] == "Thread" }.sum { _1["bytes"] } / 1e6 }
    assert_equal SHARING, SHARING.keys.zip(added.map(&:round)).to_h
  end

  def test_growth_is_charged_to_when_it_happened
    recorded = record("--mode", "retained", code: <<~RUBY)
      TABLE = "t" * 20_000_000
      IDS = []
      100.times { 2000.times { IDS << 1 }; sleep 0.01 }
    RUBY
    finding = recorded.report["findings"].first
    timing { assert_equal ["memory_growth", 2], finding.values_at("kind", "line") }
    late = report(recorded.path, "--from", "-400ms")
    assert_equal [%w[IDS Array], 200_000], late["sites"].first.values_at("held_by", "holder_length")
  end

  def test_a_killed_program_leaves_its_holders
    path = scratch("killed.rbl")
    pid = spawn(RUBY, "-I", LIB, "-rrblens", program(<<~RUBY))
      Kept = Class.new; SEEN = []
      RbLens.start(mode: :retained, out: #{path.dump})
      loop { 100.times { SEEN << Kept.new }; GC.start(full_mark: false); sleep 0.02 }
    RUBY
    wait_until("a holder") { rblens("report", "--json", path).out.include?('"SEEN"') }
    Process.kill(:KILL, pid)
    assert_equal %w[SEEN Array], site(JSON.parse(rblens("report", "--json", path).out), "Kept")["held_by"]
  ensure
    Process.kill(:KILL, pid)
    Process.wait(pid)
  end

  def test_a_child_that_skips_its_exit_handlers_leaves_its_holders
    found = record("--mode", "retained", "--subprocesses", code: <<~RUBY).report
      Child = Class.new
      Process.wait(fork { $kept = Array.new(500) { Child.new }; exit!(0) })
    RUBY
    assert_equal %w[$kept Array], site(found, "Child")["held_by"]
  end

  def test_the_report_says_that_a_ractor_prevented_the_walk
    skip "Ruby #{RUBY_VERSION} has no Ractors" unless defined?(Ractor)
    found, text = evaluate(<<~RUBY)
      Warning[:experimental] = false
      profile = RbLens.profile(mode: :retained) { $kept = Array.new(50) { Object.new }; $other = Ractor.new { Ractor.receive } }
      $other.send(1)
      [profile, profile.report]
    RUBY
    assert_equal "ractors", found["heap_walk"]["stopped_by"]
    assert_includes text, "cannot be walked while a second Ractor runs"
  end

  SPIKES = { rows: 'Array.new(54_000) { "x" * 2000 }.size', string: '("x" * 108_000_000).size',
             buffer: "buffer = String.new; 1080.times { buffer << PART }; buffer.size",
             shared: 'text = "x" * 108_000_000; GC.start; copy = text.dup; GC.start; copy.size + text.size' }.freeze

  SPIKES.each do |name, code|
    define_method("test_a_spike_of_#{name}_among_ordinary_requests_is_named") do
      found = evaluate(<<~RUBY)
        PART = "p" * 100_000
        def ordinary; 300.times { "o" * 1000 }; end
        def export; #{code}; end
        RbLens.profile(mode: :retained) do
          41.times { |n| Thread.new { n == 20 ? RbLens.label(route: "Export") { export } : ordinary; nil }.join }
        end
      RUBY
      finding = found["findings"].first
      assert_equal %w[memory_spike Export], finding.values_at("kind", "group")
      assert_match(/Object#export\z/, finding["function"])
      assert_includes 108_000_000..(name == :buffer ? 220_000_000 : 112_000_000), found["peak"]["sites"].first["bytes"]
    end
  end

  def test_a_leak_that_begins_after_a_long_boot_is_growth_under_the_last_name_of_its_requests
    found = evaluate(<<~RUBY)
      SEEN = []; IDS = []
      def boot; $table = Array.new(2000) { "t" * 10_000 }; sleep 1; end
      def note; SEEN << "x" * 1000; end
      def count; IDS << "y" * 500; end
      RbLens.profile(mode: :retained) do
        boot
        100.times do
          request = RbLens::Native.begin_request(false, "GET /**", nil)
          RbLens::Native.name_request(request, "Orders#index")
          note; count; sleep 0.006
          RbLens::Native.end_request(request, nil, "200")
        end
      end
    RUBY
    assert_operator found["labels"]["route"]["Orders#index"], :>=, 200
    leaks = found["findings"].map { _1.values_at("kind", "function") }
    timing { assert_equal [%w[memory_growth Object#note], %w[memory_growth Object#count]], leaks }
  end

  def test_garbage_and_what_is_kept_are_no_spike
    churn, kept = evaluate(<<~RUBY)
      [RbLens.profile(mode: :retained) { 3000.times { "x" * 100_000 } },
       RbLens.profile(mode: :retained) { $kept = Array.new(300) { "x" * 100_000 } }]
    RUBY
    refute_includes kinds(churn) + kinds(kept), "memory_spike"
  end

  def test_filters_apply_to_the_peak
    recorded = record("--mode", "retained", code: <<~RUBY)
      def export; Array.new(300) { "x" * 100_000 }.tap { GC.start }.clear; end
      export
      GC.start
      sleep 0.3
    RUBY
    assert_equal %w[memory_spike], kinds(recorded.report)
    [%w[--ignore export], %w[--from -100ms]].each { refute_includes kinds(report(recorded.path, *_1)), "memory_spike" }
  end
end
