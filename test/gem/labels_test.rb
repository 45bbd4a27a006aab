# frozen_string_literal: true

require_relative "profiling"

# RbLens.label and RbLens.span.
class LabelsTest < RbLensTest
  include Profiling

  def record(source, before: "")
    evaluate("#{before}\nRbLens.profile(out: 'a.rbl') do\n#{source}\nend")
  end

  def labelled(*labels)
    parts(report("a.rbl", *labels.flat_map { |label| ["--label", label] }))
  end

  def test_labels_nest_and_nil_removes_one
    record(<<~RUBY)
      RbLens.label(job: :mail, try: 1) do
        RbLens.label("try" => 2) { alpha }
        RbLens.label(job: nil) { beta; raise } rescue nil
        gamma
      end
      delta
    RUBY
    assert_equal([%w[alpha gamma], %w[beta gamma], %w[alpha]], %w[job=mail try=1 try=2].map { labelled(_1) })
  end

  def test_without_a_profile_the_blocks_just_run
    assert_equal [1, 2], evaluate('[RbLens.label(a: 1) { 1 }, RbLens.span("s") { 2 }]')
  end

  def test_new_threads_inherit_labels_and_keep_their_arguments
    record(<<~RUBY)
      go = Queue.new
      unrelated = Thread.new { go.pop; delta }
      RbLens.label(job: "a") do
        threads = [Thread.new(0.03) { |time| go.pop; alpha(time) }, Class.new(Thread).fork { go.pop; gamma },
                   Thread.start(time: 0.03) { |time:| go.pop; beta(time) }]
        go.close
        (threads << unrelated).each(&:join)
      end
    RUBY
    assert_equal %w[alpha beta gamma], labelled("job=a")
  end

  def test_a_fiber_has_the_labels_from_its_creation
    record(<<~RUBY)
      RbLens.label(first: "use") {}
      plain = Fiber.new { RbLens.label(own: 1) { Fiber.yield }; beta }
      RbLens.label(job: "a") do
        fiber = Fiber.new { alpha; Fiber.yield; gamma }
        RbLens.label(job: "b") { fiber.resume; 2.times { plain.resume }; delta }
        fiber.resume
      end
    RUBY
    assert_equal [%w[alpha gamma], %w[delta]], [labelled("job=a"), labelled("job=b")]
  end

  def test_an_enumerator_has_the_labels_of_its_first_caller
    record(<<~RUBY)
      items = Enumerator.new { |out| alpha; out << 1; beta; out << 2 }
      RbLens.label(job: "a") { items.next; gamma; RbLens.label(job: "b") { items.next } }
      delta
    RUBY
    assert_equal %w[alpha beta gamma], labelled("job=a")
  end

  def test_labels_from_before_the_profile_count
    evaluate(<<~RUBY)
      go = Queue.new
      own = Thread.new { RbLens.label(job: "a") { go.pop; beta } }
      RbLens.label(job: "a") do
        heir = Thread.new { go.pop; gamma }
        Thread.pass until go.num_waiting == 2
        RbLens.profile(out: "a.rbl") { alpha; go.close; [own, heir].each(&:join) }
      end
    RUBY
    assert_equal %w[alpha beta gamma], labelled("job=a")
  end

  def test_another_profiles_start_keeps_a_fibers_labels
    record(<<~RUBY)
      go = Queue.new
      thread = Thread.new { RbLens.label(job: "a") { Fiber.new { go.pop; alpha }.resume } }
      Thread.pass until go.num_waiting == 1
      RbLens.profile { go.close; thread.join }
    RUBY
    assert_equal %w[alpha], labelled("job=a")
  end

  def test_fibers_that_wait_as_the_profile_begins_have_their_labels
    evaluate(<<~RUBY)
      go = Queue.new
      threads = [Thread.new { RbLens.label(job: "a") { Fiber.new { go.pop; alpha }.resume } },
                 Thread.new { RbLens.label(job: "a") { Enumerator.new { |out| go.pop; beta; out << 1 }.next } }]
      Thread.pass until go.num_waiting == 2
      RbLens.profile(out: "a.rbl") { go.close; threads.each(&:join); gamma }
    RUBY
    assert_equal %w[alpha beta], labelled("job=a")
  end

  def test_inherited_labels_end_with_the_block_that_set_them
    record(<<~RUBY)
      jobs, done = Queue.new, Queue.new
      run = ->(part) { jobs << part; done.pop }
      fiber = nil
      RbLens.label(outer: 1, job: "a") do
        RbLens.label(job: "b") do
          Thread.new { Thread.start { RbLens.label(own: 1) { loop { done << send(jobs.pop) } } } }
          fiber = Fiber.new { delta }
          run.call(:alpha)
        end
        run.call(:beta)
      end
      run.call(:gamma)
      fiber.resume
    RUBY
    assert_equal([%w[alpha], %w[beta], %w[alpha beta], %w[alpha beta gamma]],
                 %w[job=b job=a outer=1 own=1].map { labelled(_1) })
  end

  def test_a_sleeping_thread_is_not_charged_to_the_work_that_made_it
    hash = record(<<~RUBY)
      require "timeout"
      RbLens.label(job: "a") { Timeout.timeout(5) { 3.times { Thread.new { sleep } }; sleep 0.01 } }
      sleep 1.5
    RUBY
    assert_operator hash.dig("labels", "job", "a"), :<, 1.5
  end

  WRAPPERS = <<~RUBY
    def chain(owner, name, old)
      owner.class_eval "alias \#{old} \#{name}; def \#{name}(*all, &block); $calls += 1; \#{old}(*all, &block); end"
    end
    def front(owner, name)
      owner.prepend(Module.new { class_eval "def \#{name}(*); $calls += 1; super; end" })
    end
    TARGETS = [[Thread, :initialize], [Thread.singleton_class, :start], [Thread.singleton_class, :fork], [Fiber, :initialize]]
    $calls = 0
  RUBY

  def test_libraries_may_wrap_threads_and_fibers_before_or_after_the_first_label
    steps = { label: "RbLens.label(first: 1) {}", front: "TARGETS.each { |target| front(*target) }",
              chain: "TARGETS.each { |owner, name| chain(owner, name, \"old_\#{name}\") }" }
    # An alias over a prepended module calls itself in any program.
    [%i[label chain front], %i[chain label front], %i[chain front label]].each do |order|
      assert_equal 8, evaluate(<<~RUBY), order
        #{WRAPPERS}#{steps.values_at(*order).join("\n")}
        RbLens.profile(out: "a.rbl") do
          RbLens.label(job: "a") do
            [Thread.new(:alpha) { send(_1) }, Thread.start(:beta) { send(_1) }, Thread.fork { gamma }].each(&:join)
            Fiber.new { delta }.then { |fiber| RbLens.label(job: "b") { fiber.resume } }
          end
        end
        $calls
      RUBY
      assert_equal PARTS, labelled("job=a"), order
    end
  end

  def test_a_forked_child_keeps_its_labels
    evaluate(<<~RUBY)
      RbLens.profile(out: 'a.rbl', subprocesses: true) { RbLens.label(job: 1) { fork { alpha }; Process.wait } }
    RUBY
    assert_equal %w[alpha], labelled("job=1")
  end

  def test_each_ractor_has_labels_and_spans
    skip "Ractors came with Ruby 3.0" unless defined?(Ractor)
    hash = record(<<~RUBY, before: "Warning[:experimental] = false")
      ractor = Ractor.new { RbLens.label(job: "a") { RbLens.span("s") { alpha(0.1); Thread.new { beta(0.1) }.join } } }
      ractor.respond_to?(:value) ? ractor.value : ractor.take
      RbLens.label(job: "b") { Thread.new { gamma }.join }
    RUBY
    assert_equal [%w[alpha beta], %w[gamma]], [labelled("job=a"), labelled("job=b")]
    assert_includes hash["spans"].to_s, '"s"'
  end

  # A span interns its labels, so these are 12 MB. The tables are renewed at a flush, about once a second.
  def test_many_distinct_values_renew_the_tables_and_lose_nothing
    record(<<~RUBY)
      RbLens.label(job: "a") do
        alpha
        12_000.times { |i| RbLens.label(id: i.to_s.ljust(1000, "x")) { RbLens.span("s") {} } }
        sleep 1.2
        beta
      end
      gamma
    RUBY
    hash = report("a.rbl")
    assert_equal [%w[alpha beta gamma], [], 12_000], [parts(hash), hash["warnings"], spans(hash).dig("s", "count")]
    assert_equal %w[alpha beta], labelled("job=a")
    assert_operator streams("a.rbl"), :>, 1
  end

  def test_labels_past_the_limits_are_cut
    hash = record('RbLens.label((1..100).to_h { |key| [key, "x" * 5000] }) { alpha }')
    assert_equal [64, ["x" * 1024]], [hash["labels"].size, hash["labels"].values.flat_map(&:keys).uniq]
  end

  def test_spans_are_counted_and_timed_even_if_they_raise
    found = spans(record('RbLens.span(:outer) { 2.times { RbLens.span("inner") { alpha; raise } rescue nil } }'))
    assert_equal({ "outer" => 1, "inner" => 2 }, found.transform_values { |span| span["count"] })
    timing { assert_includes 0.055..found.dig("outer", "seconds"), found.dig("inner", "seconds") }
  end

  # New tables begin a new stream.
  def streams(file)
    File.binread(scratch(file)).scan(/\x89CHK\x01(.{8})/mn).uniq.size
  end

  def spans(report)
    report.fetch("spans")
  end
end
