# frozen_string_literal: true

require_relative "recordings"

# Many files are read on several threads, and those outside --from and --to are not read at all.
class ManyFilesTest < RbLensTest
  include Recordings

  MINUTES = 24

  # Each is a minute of one process, with a method and a request of its own. Their modification times are a copy's.
  def setup
    super
    Dir.mkdir(scratch("store"))
    @paths = Array.new(MINUTES) { |minute| segment(minute) }
  end

  def segment(minute, mode = "wall")
    recording(<<~SCRIPT, name: format("store/rblens-20250131T12%02d00.000Z-7.rbl", minute))
      fact|series|1
      process|7|#{mode}|#{minute * 60_000}
      thread|1
      request|1|0|60000|http|route#{minute % 3}|200
      sample|1|0|60000|idle|main@a.rb:1:2;minute#{minute}@a.rb:5:6
      span|1|0|500|sql: #{minute % 5}
      end|60000
    SCRIPT
  end

  def piped(*options)
    JSON.parse(run!(RBLENS, "report", "-", "--json", *options, stdin_data: @paths.map { File.binread(_1) }.join).out)
  end

  def minutes(json)
    json["functions"].filter_map { |function| function["name"][/\Aminute(\d+)/, 1]&.to_i }.sort
  end

  def test_a_directory_reads_as_its_files_do_one_after_another
    assert_equal (0...MINUTES).to_a, minutes(report("store"))
    assert_equal piped, report("store")
    assert_equal piped("--by", "route"), report("store", "--by", "route")
  end

  def test_an_unreadable_file_among_the_last_is_skipped_with_a_warning
    File.write(@paths[-2], "")
    run = rblens("report", "store", "--json")
    assert_equal (0...MINUTES).to_a - [MINUTES - 2], minutes(JSON.parse(run.out))
    assert_match(/\Arblens: .*skipped: .*122200.* is empty[^\n]*\n\z/, run.err)
  end

  def test_the_first_file_of_another_mode_is_named
    (10...MINUTES).each { |minute| segment(minute, "cpu") }
    run = rblens("report", "store")
    assert_equal 1, run.status.exitstatus
    assert_match(/cannot merge .*121000/, run.err)
  end

  # A file of another mode would be refused if it were read.
  def test_a_copied_file_outside_the_times_is_not_read
    segment(5, "cpu")
    { %w[--from -90s] => [22, 23], %w[--from 10m --to 12m] => [10, 11], %w[--to 2025-01-31T12:02:00Z] => [0, 1] }
      .each { |options, expected| assert_equal expected, minutes(report("store", *options)) }
  end

  def test_a_long_file_gives_what_a_pipe_does_from_which_nothing_is_skipped
    File.binwrite(scratch("long.rbl"), @paths.map { File.binread(_1) }.join)
    [%w[--from -90s], %w[--from 10m --to 12m], %w[--from 61s --to -20m]].each do |options|
      assert_equal piped(*options), report("long.rbl", *options)
    end
  end

  def test_a_thread_is_stuck_only_in_the_times_in_which_it_was
    path = recording(<<~SCRIPT)
      process|7
      thread|1||main focus
      thread|2|worker
      sample|1|0|2000|running|main@a.rb:1:2
      sample|2|0|1000|idle|fetch@a.rb:5:6;IO#read
      sample|2|1000|1000|idle|run@/gems/pool-1.0/pool.rb:1:2;Thread::Queue#pop
      end|2000
    SCRIPT
    assert_includes rblens("report", path, "--to", "1s").out, "Hot methods in worker"
    refute_includes rblens("report", path, "--from", "1s").out, "Hot methods in worker"
  end
end
