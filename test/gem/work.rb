# frozen_string_literal: true

# Loaded by the profiled programs. Each method burns CPU time, so that it is sampled on a busy machine too.
module Work
  def self.burn(seconds)
    finish = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) + seconds
    while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < finish
      turns = 0
      turns += 1 while turns < 2000
    end
  end
end

def alpha(seconds = 0.03)
  Work.burn(seconds)
end

def beta(seconds = 0.03)
  Work.burn(seconds)
end

def gamma(seconds = 0.03)
  Work.burn(seconds)
end

def delta(seconds = 0.03)
  Work.burn(seconds)
end
