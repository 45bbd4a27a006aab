# frozen_string_literal: true

require_relative "recording"

# The synthetic programs that every export is tested on. Each method returns the recordings of its processes.
module Scenes
  HOSTILE_NAMES = [
    "bad\xFF\xC3bytes", "nul\0inside", %q(quotes"and'back\slash\\), "semi;colon", "new\nline\r\ttab",
    "</script><img src=x onerror=alert(1)>", "]]><!-- &amp; &", "(7) looks compressed", "(9)", "  spaces", "ends in 12",
    "日本語#メソッド😀", "%s%n \\N \\l", "sep\u2028arator\uFFFF", "long#{"o" * 20_000}ng", ""
  ].freeze
  DEPTH = 10_000

  module_function

  # Several threads and processes, with recursion, GC, waits, fibers, labels and a span.
  def shop(mode)
    [Recording.new(mode: mode), Recording.new(mode: mode, pid: 200, command: "ruby child.rb")].tap do |parent, child|
      parent.thread("main")
      parent.sample(40, [parent.ruby("<main>"), parent.builtin("Thread#join")], state: :idle)
      parent.sample(2, [parent.ruby("<main>")])
      checkout(parent)
      %w[sleeper-1 sleeper-2].each do |name|
        parent.thread(name, tid: 0)
        parent.sample(3000, [parent.ruby("block in <main>"), parent.builtin("Kernel#sleep")], state: :idle)
      end
      parent.thread("resizer", ractor: 2)
      parent.sample(70.5, [parent.ruby("Image#resize"), parent.builtin("Zlib.deflate")], state: :native)
      child.thread("main")
      child.sample(25, [child.ruby("<main>", "/app/child.rb")])
    end
  end

  def checkout(run)
    run.thread("checkout", focus: true)
    job = run.ruby("Job#run", "/app/job.rb", 5)
    run.span("render") { 20.times { |round| render(run, job, round) } }
    gc = [job, run.ruby("Cart#total", "/app/cart.rb", 10, 12), run.builtin("(garbage collection)", :gc)]
    run.sample(9, gc + [run.builtin("(marking)", :gc)], state: :gc)
    run.sample(3, gc + [run.builtin("(sweeping)", :gc)], state: :gc)
    3.times { run.sample(10, [job, run.builtin("Queue#pop")], state: :waiting) }
    run.sample(6, [job, run.ruby("Cart#total", "/app/cart.rb", 10, 13)],
               fiber: 3, labels: { job: "Mailer", state: "CA" })
    run.sample(4, [job, run.ruby("Cart#total", "/app/cart.rb", 40)])
    run.pause(50)
    run.sample(5, [run.builtin("(lost)", :ruby)])
  end

  # Direct and mutual recursion, in lengths that are not whole microseconds.
  def render(run, job, round)
    visit = run.ruby("Node#visit", "/gems/tree-1.0/node.rb", 20)
    run.sample(1.000_499, [job] + ([visit] * (1 + (round % 4))))
    run.sample(2.000_499, [job] + ([visit, run.builtin("Array#each")] * (1 + (round % 3))))
  end

  def hostile
    run = Recording.new(command: HOSTILE_NAMES.first(8).join)
    run.thread(HOSTILE_NAMES.first(8).join)
    HOSTILE_NAMES.each_with_index do |name, index|
      frames = [run.ruby("<main>"), run.ruby(name, name[0, 100], index - 1)]
      run.span(name) { run.sample(10 + index, frames, labels: { name.b => name }) }
    end
    run.thread(HOSTILE_NAMES[5])
    run.sample(5, [run.ruby(HOSTILE_NAMES[5])], state: :idle)
    [run]
  end

  def deep
    run = Recording.new
    run.thread("main")
    stack = [run.ruby("<main>")] + ([run.ruby("Deep#down")] * (DEPTH - 2))
    30.times { |round| run.sample(2 + round, stack + [run.ruby("Deep#leaf#{round % 2}")]) }
    [run]
  end

  def empty
    [Recording.new]
  end
end
