# frozen_string_literal: true

require "io/console"
require "pty"
require_relative "attach_helper"

# What people see of `rblens snapshot` and `rblens top`.
class AttachViewsTest < RbLensTest
  include AttachHelper

  SHOP = <<~RUBY
    def down(n); n.zero? ? sleep : down(n - 1) end
    def another; burn end
    2.times { |i| thread("idler-\#{i}") { down(50) } }
    thread("evil\\e[2J") { Queue.new.pop }
    settle
    ready
    another
  RUBY

  def test_a_snapshot_folds_like_threads_and_recursion_and_escapes_names
    target = start(SHOP)
    out = wait_until("it to work") { rblens!("snapshot", "--pid", target.pid.to_s).out[/.*Object#burn.*/m] }
    assert_match(/\AProcess #{target.pid}, Ruby #{VERSION}, 4 threads: .*app.rb\n/, out)
    assert_match(/^Thread main, tid #{target.pid}: running Ruby, and holds the GVL\n/, out)
    assert_match(/idler-0, tid \d+: idle.*\nThread idler-1.*\n +Kernel#sleep\n +Object#down .*app.rb:1  \(51 times\)/,
                 out)
    assert_includes out, "evil\\x1B[2J"
    refute_includes out, "\e"
  end

  def test_top_without_a_terminal_prints_a_picture_for_each_refresh
    pictures = top("--duration", "1s", "--refresh", "250ms").split(/^(?=.*app.rb\nThe last)/)
    timing { assert_includes 3..5, pictures.size }
    assert_match(/^ +\d+\.\d%.* main: /, pictures.last)
    assert_equal 1, pictures.last.scan(/^ +- .* \d+\.\d% +- +\d+  idler-0: Kernel#sleep$/).size
    assert_equal "Object#burn", methods_in(pictures.last).first
  end

  def test_top_sorts_and_shows_one_thread
    assert_equal ["<main>", "Object#another", "Object#burn"],
                 methods_in(top("--sort", "name")).grep(/main|another|burn/)
    assert_equal ["Kernel#sleep", "Object#down"], methods_in(top("--thread", "idler-1")).grep_v(/block/)
    assert_match(/no thread is named nobody/, top("--thread", "nobody"))
  end

  def test_app_only_leaves_one_frame_of_a_gem
    pid = start(<<~RUBY).pid.to_s
      eval("def enter; within end; def within; sleep end", binding, "/gems/deep-1.0/lib/deep.rb")
      def own; enter end
      thread("worker") { own }
      settle
      ready
      sleep
    RUBY
    assert_equal %w[Object#enter Object#own], names_of(snapshot("--pid", pid, "--app-only")["worker"]).first(2)
    out = rblens!("top", "--pid", pid, "--duration", "200ms", "--thread", "worker", "--app-only").out
    assert_equal %w[Object#enter Object#own], methods_in(out).grep_v(/block/)
  end

  def test_top_obeys_keys_and_gives_the_terminal_back
    pid = start(SHOP).pid.to_s
    PTY.spawn({ "TERM" => "xterm", "NO_COLOR" => "1" }, RBLENS, "top", "--pid", pid,
              "--refresh=100ms") do |screen, keys, tool|
      screen.winsize = [30, 100]
      { "" => /all threads while on a CPU, by self/, "t" => /by total/, "\e[B" => /Methods in main, by total/,
        "jn" => /^\e\[2K>.*idler-0.*Methods in idler-0, by name/m, "a " => /all threads.*Space: go on/m,
        "q" => /\e\[\?1049l.*Object#burn/m }.each do |typed, expected|
        keys.write(typed)
        seen = +""
        Timeout.timeout(20, nil, "no #{expected}") { seen << screen.readpartial(4096) until expected.match?(seen) }
      end
      assert_predicate Process.wait2(tool).last, :success?
      assert_predicate screen, :echo?
    end
  end

  def test_top_ends_with_its_target
    run = rblens!("top", "--pid", start("ready; burn 0.5").pid.to_s)
    assert_match(/has exited/, run.err)
    assert_match(/Object#burn/, run.out)
  end

  private

  def top(*options)
    rblens!("top", "--pid", start(SHOP).pid.to_s, "--duration", "300ms", *options).out
  end

  def methods_in(picture)
    picture[/ method\n(.*)/m, 1].lines.filter_map { |line| line[/% +\S+%  (.+?)(  |$)/, 1] }
  end
end
