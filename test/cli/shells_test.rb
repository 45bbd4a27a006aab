# frozen_string_literal: true

require "pty"
require "timeout"
require_relative "../report/recordings"

# Completions in the real shells, the man page, and handing a page to a browser.
class ShellsTest < RbLensTest
  include Recordings

  CASES = { "ann" => "annotate", "diff --fail-a" => "--fail-above", "record --mode cp" => "cpu",
            "export --format mark" => "markdown", "report --state wai" => "waiting",
            "report --by thr" => "thread" }.freeze

  def script(kind)
    scratch(kind).tap { |path| File.write(path, rblens!("completions", kind).out) }
  end

  def test_bash
    CASES.each do |typed, word|
      code = "source #{script("bash")}; COMP_WORDS=(rblens #{typed}); COMP_CWORD=#{typed.split.size}; " \
             "_rblens; echo ${COMPREPLY[@]}"
      assert_equal "#{word}\n", run!(tool("bash"), "-c", code).out
    end
  end

  def test_fish
    CASES.each do |typed, word|
      code = "source #{script("fish")}; complete -C 'rblens #{typed}'"
      assert_equal word, run!(tool("fish"), "--no-config", "-c", code, env: { "HOME" => scratch }).out[/\S+/]
    end
  end

  def test_zsh
    reader, writer, pid = PTY.spawn({ "HOME" => scratch, "TERM" => "dumb" }, tool("zsh"), "-fi")
    writer.puts "autoload compinit; compinit -uD; source #{script("zsh")}; rblens() { echo \"<$*>\" }"
    CASES.each do |typed, word|
      writer.puts "rblens #{typed}\t"
      seen = +""
      Timeout.timeout(20) { seen << reader.readpartial(4096) until seen.match?(/<#{typed[0, 3]}.*>/) }
      assert_includes seen, "<#{typed.sub(/\S+\z/, word)}>"
    end
  ensure
    Process.kill(:KILL, pid) && Process.wait(pid) if pid
  end

  def test_the_man_page_has_every_command_and_option_and_no_warning
    run = run!(tool("groff"), "-man", "-ww", "-Tascii", "-P-cbou", script("man"))
    assert_empty run.err
    rblens!("--help").out.scan(/^  (\w+)/).flatten.each do |command|
      assert_includes run.out, "rblens #{command}"
      rblens!(command, "--help").out.scan(/--[a-z-]+/).each { |option| assert_includes run.out, option }
    end
  end

  def view(env)
    rblens!("view", recording,
            env: { "TMPDIR" => scratch, "BROWSER" => nil, "DISPLAY" => nil, "WAYLAND_DISPLAY" => nil, **env })
  end

  def test_view_hands_a_private_page_to_the_browser
    File.write(scratch("browser"), "#!/bin/sh\necho \"$1\" > opening; mv opening opened\n", perm: 0o755)
    page = view("BROWSER" => scratch("browser")).out
    Timeout.timeout(20) { sleep 0.01 until File.exist?(scratch("opened")) }
    assert_equal [page, 0o700], [File.read(scratch("opened")), File.stat(File.dirname(page)).mode & 0o777]
  end

  def test_without_a_browser_view_prints_the_pages_path
    [{}, { "BROWSER" => "no-such-browser" }].each do |env|
      run = view(env)
      assert_includes File.read(run.out.chomp), "Cart#total"
      assert_match(/found no browser/, run.err)
    end
  end
end
