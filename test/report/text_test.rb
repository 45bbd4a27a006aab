# frozen_string_literal: true

require_relative "recordings"

class TextReportTest < RbLensTest
  include Recordings

  def text(script = SHOP, *options)
    rblens!("report", recording(script), *options).out
  end

  def pool(count)
    threads = (2..(count + 1)).map do |id|
      "thread|#{id}|pool-#{id}\nsample|#{id}|#{id}|1|running|work\nsample|#{id}|100|5|idle|Queue#pop\n"
    end
    "process|1\nthread|1||main focus\nsample|1|0|105|idle|Thread#join\n#{threads.join}end|105"
  end

  def test_the_summary_says_where_the_time_went
    summary = text
    assert_match(/\Aruby shop\.rb\n.*Ruby 3\.4\.8.*\nRecorded 1s in wall mode with the inproc engine/, summary)
    assert_match(/main spent 1s:\n +40\.0% +400ms +running Ruby\n +30\.0% +300ms +waiting for the GVL\n/, summary)
    assert_match(/held by:\n +66\.7% +200ms +worker in Report#render +report\.rb:5\n/, summary)
    assert_includes summary, "Garbage collection took 150ms, 20.0% of"
    assert_includes summary, "990 of 1,000 ticks recorded; lost: 10 ring_full."
    assert_match(/own cost was 4ms of CPU time, 0\.4% .* signal delivery/, summary)
    assert_match(/^ +2 +500ms +250ms +checkout$/, summary)
  end

  def test_the_focus_thread_leads_and_idle_threads_are_folded
    assert_equal %w[main worker], text.scan(/^Hot methods in (\w+):/).flatten
    assert_match(/^ +50\.0% +500ms +50\.0% +500ms +Cart#total +cart\.rb:12$/, text)
    assert_match(/^ +50\.0% +500ms +100\.0% +1s +<main> +shop\.rb:30 +100\.0% in Kernel#sleep$/, text)
    assert_includes text, "1 thread idle throughout"
    refute_match(/reaper|IO\.select/, text)
  end

  def test_it_leads_with_the_answer_the_hot_path_and_the_hot_methods_and_fits_two_screens
    frames = Array.new(60) { |n| "m#{n}@/gems/g#{n / 6}-1.0/m.rb:#{n + 1}:#{n + 1}" }
    samples = (1..60).map do |n|
      "sample|1|#{n * 100}|#{n == 60 ? 5000 : 20}|running|#{MAIN};#{frames.first(n).join(";")}\n"
    end
    shown = text("process|1\nthread|1||main focus\n#{samples.join}end|11000|0|6180|6180")
    assert_match(/^Hot line: m59 .*^Hot path in main\n.*<main>.* m59 .*^Hot methods in main.*^Thread main spent/m,
                 shown)
    assert_equal 10, shown[/^Hot path.*\n.*\n((?:.+\n)+)/, 1].lines.size
    assert_operator shown.lines.size, :<=, 60
  end

  def test_all_threads_unfolds_them
    unfolded = text(SHOP, "--all-threads")
    assert_equal %w[main worker reaper], unfolded.scan(/^Hot methods in (\w+):/).flatten
    refute_includes unfolded, "idle throughout"
  end

  def test_limit_shortens_each_list_and_says_so
    lists = text(SHOP, "--limit", "1").scan(/^Hot methods.*\n.*\n((?:.+\n)+)/).flatten
    assert_equal([2, 1], lists.map { |list| list.strip.lines.size })
    assert_includes lists.first, "1 more (raise --limit)"
  end

  def test_a_pool_of_threads_shares_one_list_and_a_capped_table
    pooled = text(pool(50))
    assert_equal 9, pooled.scan(/pool-\d+$/).size
    assert_includes pooled, "41 more busy threads not shown"
    assert_match(/50 other busy threads, while on a CPU: 50ms.*\n.*\n +100\.0% .* work\n\n/, pooled)
    assert_equal 50, text(pool(50), "--all-threads").scan(/pool-\d+$/).size
  end

  def test_the_way_of_recording_is_explained_only_when_it_costs_something
    caveats = { "walker|public" => /no layout table.*\n.*blocks are not told from their methods/,
                "states|sampled" => /states were sampled/, "note|2 children were left alone." => /^2 children were/ }
    caveats.each do |fact, caveat|
      assert_match caveat, text("fact|#{fact}\nprocess|1\nend|1")
      refute_match caveat, text
    end
  end

  def test_threads_of_several_processes_show_their_pids
    assert_match(/^2 processes.*main \(pid 700\).*main \(pid 800\)/m,
                 text("#{SHOP}process|800\nthread|1||main\nsample|1|0|5|running|a\nend|5"))
  end

  def test_names_cannot_steer_the_terminal_or_flood_it
    shown = text(<<~SCRIPT)
      fact|command|#{HOSTILE}
      fact|note|#{HOSTILE}
      process|1
      thread|1|#{HOSTILE}
      sample|1|0|5|running|#{HOSTILE}@#{HOSTILE}:1:2;x#{"%C3%A9" * 5000}
      span|1|0|5|#{HOSTILE}
      end|5|0|5|4|%1B[2J|1
    SCRIPT
    assert_predicate shown, :valid_encoding?
    refute_match(/[\e\0\u202E]/, shown)
    assert_equal 7, shown.scan('\x1B[2J\x0A\x00\xFF').size
    assert_match(/ x\u00E9{149}\.\.\.$/, shown)
  end
end
