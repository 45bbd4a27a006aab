# frozen_string_literal: true

require_relative "profiling"

# Wrong calls, and failures of rblens that must not raise in the program.
class ErrorsTest < RbLensTest
  include Profiling

  WRONG_OPTIONS = {
    "mod: :cpu" => /unknown option mod\. .*mode, interval/,
    "mode: :fast" => /mode cannot be :fast\. Use one of wall, cpu/,
    "scheduler: 1" => /scheduler cannot be 1\. Use one of auto, signal, thread/,
    "interval: 0" => /interval cannot be 0\. Give seconds from 0.00005/,
    "interval: Float::NAN" => /interval cannot be NaN\. Give/,
    "interval: '5'" => /interval cannot be "5".*with a unit/,
    'interval: "1ms\0"' => /interval cannot be .*with a unit/,
    "duration: -1" => /duration cannot be -1\. Give/,
    "every: 5" => /every counts objects, and wall mode does not/,
    "mode: :alloc, every: 1.5" => /every cannot be 1.5\. Give a whole number/,
    "mode: :alloc, interval: 1" => /interval is for time.*Use every/,
    "keep_if_slower_than: -1" => /keep_if_slower_than cannot be -1\. Give/,
    "out: 7" => /out cannot be 7 .*Give the path/,
    "out: 'a.txt'" => /a\.txt.*\.rbl.*\.svg/,
    "threads: [1]" => /threads must be an Array of Threads/,
    "metadata: 'a'" => /metadata must be a Hash/,
    "subprocesses: true" => /subprocesses: needs a file.*out:/
  }.transform_keys { |options| "RbLens.profile(#{options}) { abort 'it ran' }" }.freeze

  WRONG_CALLS = {
    "RbLens.profile" => /needs a block.*RbLens.start/,
    "RbLens.profile(keep_if_slower_than: 60) {}.report" => /too quick for keep_if_slower_than.*kept\?/,
    "RbLens.profile {}.export(:png)" => /unknown format 'png'. Choose one of: firefox/,
    "RbLens.configure(folder: 'a')" => /unknown setting folder. The settings are authorize/,
    "RbLens.configure(one_in: 0)" => /one_in cannot be 0/,
    "RbLens.configure(max_size: 'much')" => /max_size cannot be "much". Give bytes/,
    "RbLens.configure(authorize: true)" => /authorize cannot be true. Give a lambda/,
    "RbLens.configure(mode: :fast)" => /mode cannot be :fast/,
    "RbLens.toggle_on('NOPE')" => /cannot use the signal "NOPE"/,
    "trap('USR1') {}; RbLens.toggle_on('USR1')" => /has a handler for the signal USR1 already/,
    "RbLens.stop" => /no profile has been started.*RbLens.start/,
    "RbLens.label(a: 1)" => /needs labels and a block/,
    "RbLens.label('a') {}" => /needs labels and a block/,
    "RbLens.span('a')" => /needs a block/,
    "RbLens.profile {}.save('a.txt')" => /a\.txt.*\.rbl.*\.svg/,
    "RbLens.profile {}.save(nil)" => /path cannot be nil/
  }.freeze

  def assert_errors(kind, calls)
    lambdas = calls.keys.map { |call| "-> { #{call} }" }.join(", ")
    errors = evaluate("[#{lambdas}].map { |call| begin; call.(); rescue RbLens::Error => e; [e.class, e.message] end }")
    calls.zip(errors) do |(call, message), error|
      assert_equal kind, error[0], call
      assert_match message, error[1]
    end
  end

  def test_wrong_usage_names_its_cause_and_hint
    assert_errors "RbLens::UsageError", WRONG_OPTIONS.merge(WRONG_CALLS)
  end

  def test_an_unwritable_output_fails_before_the_block
    calls = %w[no/a.rbl no/a.svg].map { |path| "RbLens.profile(out: '#{path}') { abort 'it ran' }" }
    calls << "RbLens.profile {}.save('no/a.svg')"
    assert_errors("RbLens::OutputError", calls.to_h { |call| [call, %r{cannot write .*no/a\..*No such file}i] })
  end

  def test_another_ractor_is_told_to_use_the_main_one
    skip "Ractors came with Ruby 3.0" unless defined?(Ractor)
    message = evaluate(<<~RUBY)
      Warning[:experimental] = false
      ractor = Ractor.new { RbLens.profile {} rescue "\#{$!.class}: \#{$!.message}" }
      ractor.respond_to?(:value) ? ractor.value : ractor.take
    RUBY
    assert_match(/\ARbLens::UsageError: .*main Ractor/, message)
  end

  def test_a_full_disk_costs_a_message_and_the_profile_is_still_returned
    skip "there is no /dev/full" unless File.exist?("/dev/full")
    File.symlink("/dev/full", scratch("full.rbl"))
    run = run_gem('RbLens.profile(out: "full.rbl") { alpha }.save("a.collapsed")')
    assert_predicate run.status, :success?
    assert_match(/\Arblens: cannot write .*full.rbl: No space left/i, run.err)
    assert_output_file("a.collapsed")
  end

  def test_a_limit_on_file_size_does_not_kill_the_program
    run = run_gem("%w[a.rbl a.svg].each { |out| p RbLens.profile(out: out) { alpha; 1 }.value }", rlimit_fsize: 100)
    assert_equal ["1\n1\n", 0], [run.out, run.status.exitstatus]
    assert_match(/a\.rbl: File too large.*a\.svg: File too large/mi, run.err)
  end
end
