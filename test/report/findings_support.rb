# frozen_string_literal: true

require_relative "recordings"

# Findings of recordings whose every number is known.
module FindingsSupport
  include Recordings

  JOB = "Job#run@/app/job.rb:1:4"
  GEM = "#{JOB};Pdf.draw@/usr/lib/gems/prawn-2.5.0/lib/pdf.rb:7"

  # Each stretch is [milliseconds, state, stack, milliseconds on a CPU], in turn on the focus thread.
  def script(*stretches, more: "", ticks: nil)
    now = 0
    samples = stretches.map do |time, state, stack, cpu|
      "sample|1|#{(now += time) - time}|#{time}|#{state}|#{stack}#{"|||#{cpu}" if cpu}\n"
    end
    "process|1\nthread|1||main focus\n#{samples.join}#{more}end|#{now}|0|#{ticks || now}|#{ticks || now}"
  end

  def rows(*stretches, **more)
    report(recording(script(*stretches, **more)))["findings"]
  end

  # The text of the first finding of each kind.
  def findings(*stretches, **more)
    rows(*stretches, **more).uniq { |row| row["kind"] }.to_h { |row| row.values_at("kind", "text") }
  end

  def running(weights)
    weights.map { |stack, time| [time, "running", stack] }
  end

  def places(found)
    found.map { |row| row.values_at("function", "line", "seconds") }
  end
end
