# frozen_string_literal: true

require_relative "../gem/profiling"

# Runs `rblens record` on small programs.
module RecordSupport
  include Profiling

  # A killed rblens leaves its temporary directory.
  def record_env
    { "TMPDIR" => FileUtils.mkdir_p(scratch("tmp")).first }
  end

  def record(*words, env: {}, **options)
    rblens("record", *words, env: record_env.merge(env), **options)
  end

  def record_ruby(source, *flags, **options)
    record("-o", "a.rbl", *flags, "--", RUBY, program(source), **options)
  end

  def assert_recorded(expected, run, file = "a.rbl")
    assert_predicate run.status, :success?, run.err
    assert_equal expected, parts(report(file))
  end

  # Yields the pids of rblens and of the Ruby, once the Ruby has printed its pid. Returns rblens's exit status.
  def while_recording(source)
    path = program("def ready; puts $$; $stdout.flush end\n#{source}")
    command = [RbLensTest::RBLENS, "record", "-o", "a.rbl", "--", RUBY, path]
    Open3.popen3(record_env, *command, chdir: scratch) do |_in, out, err, waiter|
      yield waiter.pid, Integer(out.gets)
      RbLensTest::Run.new(out.read, err.read, waiter.value)
    end
  end
end
