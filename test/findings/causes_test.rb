# frozen_string_literal: true

require_relative "../test_helper"

# Real programs, each with one known cause.
class CausesTest < RbLensTest
  # The kind of the first finding, its words, and the line.
  CAUSES = {
    interpolated_regexp: ["slow_regexp", /builds a regexp each time/, "'abc' =~ /[^\#{WORDS[n % 9]}]+(x|y)\\d{2}/"],
    backtracking: ["slow_regexp", /matches a regexp/, '("a" * 14 + "!") =~ /\A(a+)+\1\z/'],
    search_with_a_block: [nil, /searches a collection item by item, inside a loop/,
                          'WORDS.find { |word| word == "none" }'],
    append: [nil, /makes a whole new object at each \+=, inside a loop/, "list += WORDS"],
    exceptions: ["exceptions", /raised ArgumentError [\d,]+ times/, 'Integer("x") rescue nil'],
    logger: ["logging", /Logging takes/, 'LOG.info("done")'],
    dropped_message: ["logging", /to build a log message/, "LOG.debug \"words: \#{WORDS.inspect}\""]
  }.freeze
  LINE = 7

  def program(line)
    File.write(scratch("program.rb"), <<~RUBY)
      require "logger"
      LOG = Logger.new(File.open(File::NULL, "w"), level: :info)
      WORDS = Array.new(500) { |n| "word\#{n}" }
      def work
        list = []
        100.times do |n|
          #{line}
        end
      end
      stop = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) + 0.3
      work while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < stop
    RUBY
    scratch("program.rb")
  end

  def record_line(line, *prefix)
    run!(*prefix, RBLENS, "record", "-q", "-o", "out.rbl", "--", RbConfig.ruby, program(line))
    scratch("out.rbl")
  end

  def first_with_a_place(path)
    report(path)["findings"].find { |finding| finding["function"] }
  end

  CAUSES.each do |name, (kind, words, line)|
    define_method("test_#{name}") do
      found = first_with_a_place(record_line(line))
      assert_includes [*(kind || %w[cpu_bound dominant_method])], found["kind"], found["text"]
      assert_match words, found["text"]
      assert_equal [LINE, line], found.values_at("line", "source")
    end
  end

  def test_arithmetic_has_no_pattern
    found = first_with_a_place(record_line("i = sum = 0; (sum += i / 2 / 3; i += 1) while i < 1000"))
    assert_equal ["Hot line", LINE, ""], found.values_at("title", "line", "next_step")
  end

  def test_source_is_quoted_only_here_and_only_if_unchanged
    line = "WORDS.include?(:secret_word)"
    path = record_line(line)
    assert_includes rblens!("report", path).out, "#{LINE} | #{line}\n"
    %w[markdown html].each { |format| refute_includes rblens!("export", path, "--format", format).out, "secret_word" }
    program(line.sub("word", "ward"))
    assert_nil first_with_a_place(path)["source"]
  end

  def test_half_a_core_is_not_called_computing
    skip "only Linux pins a process to a core" unless RUBY_PLATFORM.include?("linux")
    pin = ["taskset", "-c", File.read("/proc/self/status")[/^Cpus_allowed_list:\s*(\d+)/, 1]]
    rival = spawn(*pin, RbConfig.ruby, "--disable-gems", "-e", "stop = Time.now + 30; nil while Time.now < stop")
    found = report(record_line("WORDS.sum(&:size)", *pin))
    starved = found["findings"].find { |finding| finding["kind"] == "cpu_starved" }
    refute_includes found["findings"].map { _1["kind"] }, "cpu_bound"
    timing { assert_in_delta found["duration"] - 0.3, starved.fetch("seconds"), 0.25 * found["duration"] }
  ensure
    Process.wait(rival) if rival && Process.kill(:KILL, rival)
  end
end
