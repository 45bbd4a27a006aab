# frozen_string_literal: true

require_relative "attach_helper"

# Links do not lead rblens to files that it was not meant to touch: under sudo, and in a process with a root of its own.
class AttachLinksTest < RbLensTest
  include AttachHelper

  SUDO = { "SUDO_UID" => NOBODY.to_s, "SUDO_GID" => NOBODY.to_s }.freeze

  # "closed" is root's, and the rest is open to all.
  def setup
    needs_root
    FileUtils.cp_r([RBLENS, File.join(BUILD, "lib")], scratch)
    FileUtils.chmod_R("a+rX", scratch)
    File.chmod(0o777, scratch)
    FileUtils.mkdir(scratch("closed"), mode: 0o755)
    File.write(scratch("closed/kept"), "kept")
  end

  def test_no_output_is_written_through_a_link_to_what_is_roots
    each_writer do |command, extension|
      link("closed/kept", "soft#{extension}")
      link("closed/new", "dangling#{extension}")
      link("closed", "directory")
      FileUtils.ln(scratch("closed/kept"), scratch("hard#{extension}"), force: true)
      %w[soft dangling directory/new hard].each do |name|
        run = command.call("#{name}#{extension}")
        assert_untouched
        assert_equal 1, run.status.exitstatus
        assert_match(/cannot write .*#{name}.*under sudo, a link/, run.err)
      end
    end
  end

  def test_the_callers_link_to_the_callers_file_is_followed_and_anothers_is_not
    FileUtils.chown(NOBODY, NOBODY, FileUtils.mkdir(scratch("home")))
    each_writer do |command, extension|
      FileUtils.rm_f(scratch("home/own"))
      link("home/own", "anothers#{extension}", owner: NOBODY - 1)
      assert_match(/under sudo, a link/, command.call("anothers#{extension}").err)
      link("home/own", "mine#{extension}")
      assert_predicate command.call("mine#{extension}").status, :success?
      assert_equal [NOBODY, false], [File.stat(scratch("home/own")).uid, File.empty?(scratch("home/own"))]
    end
  end

  def test_a_link_that_only_root_can_change_is_followed_and_so_is_stdout
    link(".", "closed/run", owner: 0)
    sudo("record", "--pid", sleeper, "--duration=50ms", "-o", "closed/run/a.rbl")
    assert_match(/Kernel#sleep/, sudo("export", "closed/a.rbl", "-f", "collapsed", "-o", "/dev/stdout").out)
  end

  def test_a_link_that_the_command_makes_is_not_followed
    %w[inproc attach].each do |name|
      code = "File.symlink('closed/kept', '#{name}.svg'); burn 0.2"
      run = sudo("record", "--engine", name, "-o", "#{name}.svg", "--", TARGET, program(code))
      assert_untouched
      assert_match(/the recording is kept in.*under sudo, a link/m, run.err)
    end
  end

  def test_a_link_in_the_place_of_the_sessions_directory_is_not_emptied
    code = "path = ENV['RBLENS_SESSION']; File.rename(path, 'moved'); File.symlink('closed', path)"
    run!("./rblens", "record", "-o", "a.rbl", "--", TARGET, program(code), env: SUDO.merge("TMPDIR" => scratch))
    assert_untouched
    assert_empty Dir.children(scratch("moved"))
  end

  def test_the_agents_directory_is_not_reached_through_a_link_then_or_later
    agent = ["./rblens", "agent", "--engine=attach", "--parent", sleeper, "--rotate-every=100ms", "--dir"]
    link("closed", "ring")
    %w[ring ring/new].each do |name|
      assert_match(/under sudo, a link/, run_command(*agent, name, "--duration=100ms", env: SUDO).err)
    end
    background(*agent, "real/ring", env: SUDO)
    wait_until("a segment") { Dir[scratch("real/ring/*.rbl")].any? }
    File.rename(scratch("real/ring"), scratch("moved"))
    link(scratch("closed"), "real/ring")
    before = Dir[scratch("moved/*.rbl")].size
    wait_until("more segments") { Dir[scratch("{moved,closed}/*.rbl")].size > before + 2 }
    assert_untouched
    assert_equal [NOBODY], Dir[scratch("moved/*.rbl")].first(2).map { |path| File.stat(path).uid }.uniq
  end

  # The process loads a file, and then moves into a root in which its path is a link with an absolute target.
  def test_a_source_file_is_looked_for_within_the_processs_root
    source = "def nap; ready; sleep; end\n"
    { "nap.rb" => source, "other.rb" => "# #{source}", "jail#{scratch}/other.rb" => source }.each do |name, text|
      FileUtils.mkdir_p(File.dirname(scratch(name)))
      File.write(scratch(name), text)
    end
    link(scratch("other.rb"), "jail#{scratch}/nap.rb")
    attach(start("require './nap'; Dir.chroot('jail'); nap").pid, duration: "100ms")
    assert_empty rblens!("annotate", "out.rbl", "Object#nap").err
    File.write(scratch("nap.rb"), "# #{source}")
    assert_match(/differs from the file that was profiled/, rblens!("annotate", "out.rbl", "Object#nap").err)
  end

  def test_a_cores_files_are_looked_for_within_the_root_that_is_given
    core = dump_core(start("def nap; ready; sleep; end; nap", ruby: copy_of_ruby))
    FileUtils.mkdir_p(moved = scratch("root", scratch))
    FileUtils.mv(scratch("ruby"), scratch("root/store"))
    File.symlink("/store", "#{moved}/ruby")
    assert_includes names_of(snapshot("--core", core, "--root", scratch("root"))["main"]), "Object#nap"
  end

  private

  def sudo(*words)
    run_command("./rblens", *words, env: SUDO)
  end

  def sleeper
    @sleeper ||= start("ready; sleep").pid.to_s
  end

  def link(target, name, owner: NOBODY)
    FileUtils.rm_f(scratch(name))
    File.symlink(target, scratch(name))
    File.lchown(owner, owner, scratch(name))
  end

  # Yields a way to write each kind of output, and its extension.
  def each_writer
    rblens!("record", "--pid", sleeper, "--duration=50ms", "-o", "in.rbl")
    attaching = ["record", "--engine", "attach", "--pid", sleeper, "--duration=50ms"]
    [[attaching, ".rbl"], [attaching, ".svg"], [%w[export in.rbl], ".svg"], [%w[diff in.rbl in.rbl], ".md"]]
      .each { |words, extension| yield ->(path) { sudo(*words, "-o", path) }, extension }
  end

  def assert_untouched
    assert_equal({ "kept" => "kept" }, Dir.children(scratch("closed")).to_h { [_1, File.read(scratch("closed", _1))] })
  end
end
