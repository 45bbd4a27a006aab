# Prints each line's share of `work`, by the thread's CPU clock. The lines are a loop in compiled code, one that calls C
# without saving its pc, one that calls C methods, and one that allocates. They last some milliseconds each, so that
# the samples are spread over them evenly and not at random.
require "json"

def now
  Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
end

SECONDS = Hash.new(0.0)

def lap(line)
  SECONDS[line] += (time = now) - @last
  @last = time
end

def work(count, items)
  i = 0; i += 1 while i < count * 12; lap(__LINE__)
  i = 0; (items[i % 7]; i += 1) while i < count * 2; lap(__LINE__)
  if count < 0
    i = items.sum # never
  end
  i = 0; (items.index(3); i += 1) while i < count / 2; lap(__LINE__)
  i = 0; (@kept = [i, i]; i += 1) while i < count / 3; lap(__LINE__)
end

items = (0..9).to_a
@last = now
50.times { work(20, items) }
stop = now + 2.4
work(1_500_000, items) while now < stop
puts JSON.generate(SECONDS.transform_values { |seconds| seconds / SECONDS.values.sum })
