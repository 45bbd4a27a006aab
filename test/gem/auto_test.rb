# frozen_string_literal: true

require_relative "profiling"

# `ruby -rrblens/auto`, and the wrappers around exec, exit! and daemon.
class AutoTest < RbLensTest
  include Profiling

  def auto(source, **variables)
    env = { out: "a.rbl" }.merge(variables).transform_keys { |name| "RBLENS_#{name.upcase}" }
    env.merge!("RUBYLIB" => LIB, "RUBYOPT" => "--disable-gems -w -rrblens/auto")
    run_command(RUBY, program(source), "argument", env: env)
  end

  # Returns what the program printed, and its report.
  def quietly(source, **variables)
    run = auto(source, quiet: "1", **variables)
    assert_equal ["", 0], [run.err, run.status.exitstatus]
    [run.out, (report("a.rbl") unless variables[:out])]
  end

  def other(source)
    [RUBY, program(source, "other-#{source.sum}.rb")].map(&:dump).join(", ")
  end

  def test_by_default_it_names_a_recording_and_prints_a_summary
    run = auto("at_exit { beta }; alpha; print $$; exit 3", out: nil)
    name = Dir.children(scratch).grep(/\Arblens-#{run.out}-\d{8}-\d{6}\.rbl\z/).first
    assert_equal [3, %w[alpha beta]], [run.status.exitstatus, parts(report(name))]
    assert_match(/\Arblens: .*Work\.burn.*^Saved to #{Regexp.escape(scratch(name))}$/m, run.err)
    assert_match(/app\.rb argument\z/, report(name)["command"])
  end

  def test_the_variables_are_the_options
    _, hash = quietly("alpha", mode: "cpu", interval: "500us", scheduler: "thread")
    assert_equal ["cpu", 0.0005, "thread"], hash.values_at("mode", "interval", "scheduler")
    _, hash = quietly("alpha; sleep 0.8; beta", interval: "0.002", duration: "300ms", mode: "")
    assert_equal [0.002, %w[alpha]], [hash["interval"], parts(hash)]
  end

  def test_a_bad_variable_stops_the_program_before_it_begins
    { { mode: "fast" } => [2, /RBLENS_MODE cannot be "fast"/], { interval: "soon" } => [2, /RBLENS_INTERVAL cannot/],
      { out: "a.txt" } => [2, /a\.txt/], { out: "no/a.rbl" } => [1, /cannot write/] }.each do |variables, (code, text)|
      run = auto("print 'ran'", **variables)
      assert_equal [code, ""], [run.status.exitstatus, run.out]
      assert_match text, run.err
    end
  end

  def test_an_exec_chain_is_one_recording
    _, hash = quietly("alpha; exec #{other("beta; Process.exec #{other("gamma; Kernel.exit!(0)")}")}")
    assert_equal [%w[alpha beta gamma], 1, []], [parts(hash), pids(hash).size, hash["warnings"]]
  end

  def test_the_last_ruby_of_a_chain_makes_the_export_even_after_the_duration
    quietly("alpha; sleep 0.3; exec #{other("beta")}", out: "a.collapsed", duration: "0.3")
    assert_output_file("a.collapsed")
    assert_empty Dir.children(scratch).grep(/\.rbl\z/)
  end

  def test_children_are_followed_only_when_asked
    source = "Process.wait(fork { beta }); system #{other("gamma")}; alpha"
    assert_equal %w[alpha], parts(quietly(source, subprocesses: "0").last)
    assert_equal %w[alpha beta gamma], parts(quietly(source, subprocesses: "1").last)
  end

  def test_a_child_that_cannot_be_profiled_still_runs
    run = auto("File.delete('a.rbl'); system #{other("print 'ran'")}", subprocesses: "1", quiet: "1")
    assert_equal ["ran", 0], [run.out, run.status.exitstatus]
    assert_match(/\Arblens: cannot write/, run.err)
  end

  def test_exec_gets_its_environment_and_options
    ["{ out: 'said' }", "out: 'said'", "**{ out: 'said' }"].each do |options|
      quietly("exec({ 'WORD' => #{options.dump} }, ['sh', 'name'], '-c', 'echo $0 \"$WORD\"', #{options})")
      assert_equal "name #{options}\n", File.read(scratch("said"))
    end
  end

  def test_after_a_failed_exec_the_profile_goes_on
    out, hash = quietly("alpha; (exec 'no-such-program' rescue print $!.class); beta")
    assert_equal ["Errno::ENOENT", %w[alpha beta], []], [out, parts(hash), hash["warnings"]]
  end

  def test_a_programs_own_exec_is_its_own
    out, = quietly(<<~RUBY)
      class Db; def exec(sql, binds: []) [sql, binds] end end
      class Proxy; def method_missing(name, *) name end end
      p Db.new.exec("a", binds: [1]), Proxy.new.exec("b"), Object.new.respond_to?(:exec)
      def exec(*) "mine" end
      p exec("c")
    RUBY
    assert_equal %(["a", [1]]\n:exec\nfalse\n"mine"\n), out
  end

  def test_a_library_may_alias_or_prepend_around_the_exits
    out, hash = quietly(<<~RUBY)
      class << Process
        alias plain_exec exec
        def exec(*words) print "aliased "; plain_exec(*words) end
        prepend(Module.new { def exec(*) print "prepended "; super end })
      end
      $stdout.sync = true
      alpha
      Process.exec("echo", "done")
    RUBY
    assert_equal ["prepended aliased done\n", %w[alpha], []], [out, parts(hash), hash["warnings"]]
  end
end
