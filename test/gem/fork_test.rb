# frozen_string_literal: true

require_relative "profiling"

# Forks inside a profile.
class ForkTest < RbLensTest
  include Profiling

  def test_a_child_is_left_alone_and_can_have_its_own_profile
    hash = evaluate(<<~RUBY)
      RbLens.profile(out: "parent.rbl") do
        Process.wait(fork { beta; RbLens.profile(out: "child.rbl") { gamma } })
        alpha
      end
    RUBY
    assert_equal([%w[alpha], %w[alpha], %w[gamma]], [hash, report("parent.rbl"), report("child.rbl")].map { parts(_1) })
  end

  def test_a_child_that_leaves_the_block_gets_its_value_and_writes_nothing
    run = run_gem(<<~RUBY)
      profile = RbLens.profile(out: "a.collapsed") { fork&.tap { |pid| Process.wait(pid); alpha } }
      p [File.exist?("a.collapsed"), (profile.report rescue $!.message)] unless profile.value
    RUBY
    assert_equal "", run.err
    assert_match(/\A\[false, "this profile .* belongs to the process that forked/, run.out)
    assert_output_file("a.collapsed")
  end

  def test_a_child_can_start_though_its_parent_has
    hash = evaluate(<<~RUBY)
      RbLens.start
      Process.wait(fork { RbLens.running? || RbLens.start(out: "child.rbl"); beta; RbLens.stop })
      alpha
      RbLens.stop
    RUBY
    assert_equal [%w[alpha], %w[beta]], [parts(hash), parts(report("child.rbl"))]
  end

  # A fork empties the VM's queue of postponed jobs, which may hold the sampler's job.
  def test_a_child_is_sampled_whenever_it_is_forked
    evaluate(<<~RUBY)
      RbLens.profile(out: "a.rbl", subprocesses: true, interval: "100us") do
        40.times { |n| Process.wait(fork { RbLens.label(child: n) { beta(0.05) }; exit!(0) }) }
      end
    RUBY
    assert_empty((0...40).reject { |n| parts(report("a.rbl", "--label", "child=#{n}")) == %w[beta] })
  end

  def test_subprocesses_go_into_the_same_output_however_they_end
    %w[a.rbl a.collapsed].each do |out|
      hash = evaluate(<<~RUBY)
        RbLens.profile(out: "#{out}", subprocesses: true) do
          Process.wait(fork { beta; Process.wait(fork { gamma; exit!(0) }) })
          Process.wait(fork { delta; exec "true" })
          alpha
        end
      RUBY
      assert_equal [PARTS, 4, []], [parts(hash), pids(hash).size, hash["warnings"]]
    end
    assert_includes File.read(scratch("a.collapsed")), "Object#gamma"
    assert_equal %w[a.collapsed a.rbl app.rb], Dir.children(scratch).sort
  end
end
