# frozen_string_literal: true

require_relative "recordings"

# The sides of a comparison, as recordings whose every number is known.
module DiffSides
  include Recordings

  # Methods in lower case are Ruby's, in `file` unless they name their own; the others are C methods.
  def frames(stack, file = "a.rb")
    stack.split(";").map do |frame|
      frame.match?(/\A[a-z<][^@]*\z/) ? "#{frame}@#{file}:#{file.size}:9" : frame
    end.join(";")
  end

  # A thread that spends these milliseconds under `main`, in each stack.
  def side(name, stacks, file: "a.rb", mode: "cpu", start: 0)
    now = 0
    samples = stacks.map do |stack, time|
      "sample|1|#{(now += time) - time}|#{time}|running|#{frames("main;#{stack}", file)}|||#{time}\n"
    end
    recording("process|1|#{mode}|#{start}\nthread|1||main\n#{samples.join}end|#{now}|0|#{now}|#{now}", name: name)
  end

  def sides(before, after)
    [side("before.rbl", before), side("after.rbl", after)]
  end

  def wall(name, lines, length)
    start = ["fact|raises|counted", "process|1", "thread|1||main focus", "thread|2|other"]
    recording([*start, *lines, "end|#{length}|0|#{length}|#{length}"].join("\n"), name: name)
  end

  def sample(thread, start, length, state, stack)
    "sample|#{thread}|#{start}|#{length}|#{state}|#{frames(stack)}"
  end

  def compared(*arguments)
    JSON.parse(rblens!("diff", "--json", *arguments).out)
  end

  def changes(*arguments)
    compared(*arguments)["changes"].map { |change| change.values_at("function", "caller", "before", "after") }
  end

  # The verdict, and whether the gate trips.
  def gate(before, after, limit = "5%")
    run = rblens("diff", "--json", before, after, "--fail-above", limit)
    [JSON.parse(run.out)["verdict"], { 0 => false, 3 => true }.fetch(run.status.exitstatus)]
  end
end
