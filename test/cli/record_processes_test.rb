# frozen_string_literal: true

require "shellwords"
require_relative "record_support"

# Which processes `rblens record` follows.
class RecordProcessesTest < RbLensTest
  include RecordSupport

  LEFT_ALONE = /subprocesses, which were left alone.*Leave out --no-subprocesses/.freeze

  def child
    [RUBY, program("beta", "child.rb")].shelljoin
  end

  def bundle_exec(gemfile, source)
    File.write(scratch("Gemfile"), gemfile)
    bundle = [RUBY, "-e", 'load Gem.bin_path("bundler", "bundle")', "--"]
    skip "this Ruby has no Bundler" unless run_command(*bundle, "--version").status.success?
    run!(*bundle, "install", "--local")
    record("-o", "a.rbl", "--", *bundle, "exec", RUBY, program("abort unless defined?(Bundler)\n#{source}"))
  end

  def test_every_ruby_under_a_shell_is_recorded_or_on_request_the_first
    shell = ["sh", "-c", "cd /; #{[RUBY, program("alpha")].shelljoin}; #{child}; true"]
    assert_recorded %w[alpha beta], record("-o", "a.rbl", "--", *shell)
    run = record("-o", "a.rbl", "--no-subprocesses", "--", *shell)
    assert_recorded %w[alpha], run
    assert_match LEFT_ALONE, run.err
  end

  def test_exec_stays_in_one_recording_even_through_a_shell
    run = record_ruby("alpha; exec 'sh', '-c', #{"exec #{child}".dump}")
    assert_recorded %w[alpha beta], run
    assert_equal([1, []], report("a.rbl").then { |hash| [pids(hash).size, hash["warnings"]] })
    refute_match LEFT_ALONE, run.err
  end

  def test_bundle_exec_needs_no_gemfile_entry
    assert_recorded %w[alpha], bundle_exec("", "alpha")
  end

  def test_the_program_may_use_its_own_copy_of_the_gem
    FileUtils.mkdir(scratch("copy"))
    FileUtils.cp_r(LIB, scratch("copy"))
    File.write(scratch("copy/rblens.gemspec"), <<~RUBY)
      Gem::Specification.new("rblens", "0.1.0") { |spec| spec.summary = spec.author = "copy" }
    RUBY
    run = bundle_exec('gem "rblens", path: "copy"', <<~RUBY)
      Bundler.require
      require "rblens/auto"
      alpha
      RbLens.profile(out: "inner.rbl") { beta }
    RUBY
    assert_recorded %w[alpha beta], run
    assert_recorded %w[beta], run, "inner.rbl"
    refute_match(/warning/, run.err)
  end

  def test_a_copy_that_the_command_line_loads_first_is_used
    FileUtils.cp_r(LIB, scratch("copy"))
    run = record("-q", "-o", "a.rbl", "--", RUBY, "-w", "-Icopy", "-rrblens/auto", program("alpha"))
    assert_recorded %w[alpha], run
    assert_equal ["", 1], [run.err, report("a.rbl")["threads"].size]
  end

  def test_children_are_followed_unless_refused
    ["Process.wait(fork { beta })", "Process.wait(spawn(#{child.dump}))"].each do |source|
      alone = record_ruby("#{source}; alpha", "--no-subprocesses")
      assert_recorded %w[alpha], alone
      assert_match LEFT_ALONE, alone.err

      followed = record_ruby("#{source}; alpha")
      assert_recorded %w[alpha beta], followed
      assert_equal 2, pids(report("a.rbl")).size
      refute_match LEFT_ALONE, followed.err
    end
    assert_fails 2, /opposites/, "record", "--subprocesses", "--no-subprocesses", "--", "true"
  end

  def test_a_child_that_spends_its_life_in_one_c_call_is_sampled
    source = "list = Array.new(1_000_000) { rand }; Process.wait(fork { list.sort })"
    source = source.sub("list.sort", "Thread.pass; list.sort") unless Process.respond_to?(:_fork)
    assert_predicate record_ruby(source, "--subprocesses").status, :success?
    sorting = report("a.rbl")["functions"].sum { |row| row["name"] == "Array#sort" ? row["total"] : 0 }
    timing { assert_operator sorting, :>, 0.02 }
  end

  def test_children_that_are_not_ruby_are_not_mentioned
    refute_match LEFT_ALONE, record_ruby("system 'true'; `echo`", "--no-subprocesses").err
  end

  # The daemon keeps stdout, so the run is over only when it has ended.
  def test_a_daemon_is_a_subprocess
    source = "alpha; Process.daemon(true, true); beta"
    alone = record_ruby(source, "--no-subprocesses")
    assert_recorded %w[alpha], alone
    assert_match LEFT_ALONE, alone.err
    assert_recorded %w[alpha beta], record_ruby(source, "--subprocesses")
  end

  def test_an_inner_record_takes_its_command_from_the_outer
    FileUtils.mkdir(scratch("other"))
    FileUtils.cp_r([RBLENS, LIB], scratch("other"))
    [RBLENS, scratch("other/rblens")].each do |binary|
      inner = "#{binary.shellescape} record -q -o inner.rbl -- #{child}"
      run = record_ruby("alpha; system #{inner.dump}", "-q", "--mode", "cpu", env: { "RUBYOPT" => "-w" })
      assert_recorded %w[alpha], run
      hash = report("inner.rbl")
      assert_equal ["", %w[beta], "wall", 1], [run.err, parts(hash), hash["mode"], hash["threads"].size]
    end
  end
end
