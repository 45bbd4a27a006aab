# frozen_string_literal: true

require_relative "attach_helper"

# Corrupt memory and corrupt cores neither crash nor hang rblens. FUZZ_RUNS is the number of runs on corrupt memory.
class AttachFuzzTest < RbLensTest
  include AttachHelper

  RUNS = Integer(ENV.fetch("FUZZ_RUNS", "1000"))
  MENAGERIE = <<~RUBY
    module Outer; class Inner; def self.go(n); n.zero? ? yield : [n].each { go(n - 1) { yield } }; end; end; end
    thread("blocks") { Outer::Inner.go(5) { sleep } }
    thread("rescue") { begin; raise "x"; rescue; Class.new { define_method(:nap) { sleep } }.new.nap; end }
    thread("fiber") { Fiber.new { eval("'a' =~ /a/; proc { binding; sleep }.call") }.resume }
    settle
    ready
    sleep
  RUBY

  def test_corrupt_memory
    out = run!(File.join(BUILD, "test/attach_fuzz"), start(MENAGERIE).pid.to_s, RUNS.to_s).out
    # Some runs must succeed and some must fail, or the corruption is not testing enough.
    out.split.map(&:to_i).each_slice(2) { |passed, tried| assert_includes 1...tried, passed, out }
  end

  def test_corrupt_cores
    core = dump_core(start(MENAGERIE))
    random = Random.new(1)
    statuses = Array.new(RUNS / 10) do
      damaged(core, Array.new(8) { place_in(core, random) }, random) do
        run = run_command("timeout", "20", RBLENS, "snapshot", "--json", "--core", core)
        run.status.success? ? JSON.parse(run.out) : assert_match(/\Arblens: [^\n]+\n\z/, run.err)
        run.status.exitstatus
      end
    end
    assert_equal [0, 1], statuses.uniq.sort
  end

  private

  # The header, the table of segments, or the notes.
  def place_in(core, random)
    @notes ||= run!("readelf", "-lW", core).out.match(/NOTE +(\S+) \S+ \S+ (\S+)/).captures.map(&:hex)
    [random.rand(2000), random.rand(20_000), @notes.first + random.rand(@notes.last), @notes.first + random.rand(400)]
      .sample(random: random)
  end

  def damaged(core, places, random)
    before = places.to_h { |place| [place, File.binread(core, 1, place)] }
    places.each { |place| File.binwrite(core, [0, 0xFF, random.rand(256)].sample(random: random).chr, place) }
    yield
  ensure
    before.each { |place, byte| File.binwrite(core, byte, place) }
  end
end
