# frozen_string_literal: true

# The walk that finds holders, beside ObjectSpace.dump_all, on a heap of five million objects. Each run is in a forked
# copy of that heap. The leak is deep in the last record, so the walk visits every object.
require "objspace"
require_relative "turns"

OBJECTS = Integer(ENV.fetch("OBJECTS", "5000000"))
ROUNDS = Integer(ENV.fetch("ROUNDS", "3"))

# A record is five objects.
class Record
  attr_reader :tags

  def initialize(id)
    @name = "record #{id}"
    @tags = [+"tag"]
    @extra = { id: id }
  end
end

RECORDS = Array.new(OBJECTS / 5) { |id| Record.new(id) }.freeze
RECORDS.last.tags << [[[]]]
GC.start

# The seconds that the block reports, and the megabytes that it adds to the peak RSS.
def measure
  Bench.isolated do
    GC.start # so that the GC's own pages are not counted
    File.write("/proc/self/clear_refs", "5")
    before = Bench.peak_memory
    seconds, note = yield
    [seconds, Bench.peak_memory - before, note]
  end
end

# The walk may take a quarter of the recording's length.
WALK = lambda do
  profile = RbLens.profile(mode: :retained) do
    RECORDS.last.tags.dig(-1, 0, 0).concat(Array.new(1000) { Object.new })
    sleep 8
  end
  walk = JSON.parse(profile.to_json).fetch("heap_walk")
  [walk["pause"], "#{walk["objects"]} objects, #{walk["stopped_by"] ? "stopped by #{walk["stopped_by"]}" : "whole"}"]
end

WAYS = {
  "rblens's walk" => WALK,
  "dump_all to a String" => -> { [Bench.timed { ObjectSpace.dump_all(output: :string) }, ""] },
  "dump_all to a file" => lambda do
    Dir.mktmpdir do |dir|
      path = File.join(dir, "heap.json")
      seconds = File.open(path, "w") { |file| Bench.timed { ObjectSpace.dump_all(output: file) } }
      [seconds, "and a file of #{File.size(path) >> 20} MB"]
    end
  end
}.freeze

rounds = Turns.rounds(WAYS.keys, ROUNDS) { |name| measure(&WAYS.fetch(name)) }
rows = WAYS.keys.map do |name|
  seconds, memory, notes = rounds.map { |round| round[name] }.transpose
  [name, Bench::Estimate.of(seconds), Bench::Estimate.of(memory), notes.last]
end
Bench.table("A heap of #{GC.stat(:heap_live_slots)} objects. rblens's memory is that of the whole profile.",
            ["", "pause, s", "MB added to RSS", ""], rows)
