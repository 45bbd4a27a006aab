# frozen_string_literal: true

# The memory modes beside their peers, on a million objects at depth 50. Each run has a process of its own, and its time
# includes stopping.
require_relative "turns"

OBJECTS = 1_000_000
ROUNDS = Integer(ENV.fetch("ROUNDS", "8"))
Bench.peers

WAYS = {
  "none" => ->(&work) { work.call },
  "bare hook" => ->(&work) { Probe.with_bare_allocation_hook(&work) },
  "alloc" => ->(&work) { RbLens.profile(mode: :alloc, &work) },
  "stackprof" => ->(&work) { StackProf.run(mode: :object, &work) },
  "alloc, 1 in 1,000" => ->(&work) { RbLens.profile(mode: :alloc, every: 1000, &work) },
  "stackprof, 1 in 1,000" => ->(&work) { StackProf.run(mode: :object, interval: 1000, &work) },
  "retained" => ->(&work) { RbLens.profile(mode: :retained, &work) },
  "Vernier" => ->(&work) { Vernier.trace_retained(&work) },
  "retained, 1 in 1,000" => ->(&work) { RbLens.profile(mode: :retained, every: 1000, &work) }
}.freeze
PEERS = { "alloc" => "stackprof", "alloc, 1 in 1,000" => "stackprof, 1 in 1,000", "retained" => "Vernier",
          "bare hook" => "stackprof, 1 in 1,000" }.freeze

# One in ten stays alive.
def allocate
  kept = []
  Bench.descend(50) { OBJECTS.times { |index| (index % 10).zero? ? kept << Object.new : [index] } }
  @kept = kept
end

rounds = Turns.rounds(WAYS.keys, ROUNDS) do |name|
  Bench.isolated { Bench.timed(:cpu) { WAYS.fetch(name).call { allocate } } }
end
added = ->(round, name) { round[name] - round["none"] }
rows = WAYS.keys.drop(1).map do |name|
  ratio = PEERS[name] && (rounds.sum { added[_1, name] } / rounds.sum { added[_1, PEERS[name]] }).round(2)
  [name, Bench::Estimate.of(rounds.map do |round|
    added[round, name] * 1e9 / OBJECTS
  end), ratio && "#{ratio} of #{PEERS[name]}"]
end
Bench.table("An object takes #{Bench::Estimate.of(rounds.map { _1["none"] * 1e9 / OBJECTS })} ns alone",
            ["", "ns added", "to the peer"], rows)
