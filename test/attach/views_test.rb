# frozen_string_literal: true

require "io/console"
require "pty"
require_relative "../support/lock_programs"
require_relative "attach_helper"

# What people see of `rblens snapshot` and `rblens top`.
class AttachViewsTest < RbLensTest
  include AttachHelper
  include LockPrograms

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

  CLUSTER = <<~RUBY
    eval("def serve(jobs); loop { jobs.pop.call } end", binding, "/gems/server-1.0/lib/server.rb")
    def checkout; Queue.new.pop end
    started, signal = IO.pipe
    2.times do
      fork do
        jobs = Queue.new
        3.times { jobs << -> { checkout } }
        5.times { |i| thread("pool-\#{i}") { serve(jobs) }; settle }
        signal.puts
        sleep
      end
    end
    2.times { started.gets }
    ready
    sleep
  RUBY

  def test_a_snapshot_of_subprocesses_folds_each_worker_but_keeps_its_stuck_threads
    pid = start(CLUSTER).pid.to_s
    out = wait_until("all to sleep") do
      rblens!("snapshot", "--pid", pid, "--subprocesses").out.then { |text| text unless text.match?(/running|GVL/) }
    end
    master, *workers = out.split("\n\n")
    assert_match(/\AProcess #{pid}, .*\n  1 thread waiting for work: main\z/, master)
    assert_equal 2, workers.size
    workers.each do |worker|
      assert_match(/^  3 threads blocked: pool-0, pool-1, pool-2\n.*Queue#pop.*\n +Object#checkout  app.rb:2$/, worker)
      assert_match(/^  3 threads waiting for work: main, pool-3, pool-4$/, worker)
      refute_includes worker, "server.rb"
    end
    assert_includes rblens!("snapshot", "--pid", pid, "--subprocesses", "--full").out, "server.rb"
    json = JSON.parse(rblens!("snapshot", "--pid", pid, "--subprocesses", "--json").out)
    assert_equal([1, 6, 6], json["processes"].map { |each| json["threads"].count { |t| t["pid"] == each["pid"] } })
    assert_fails 2, /Leave --summary out/, "snapshot", "--pid", pid, "--summary", "--json"
  end

  def test_every_view_names_the_holder_of_a_lock
    pid = start("#{hung_feeds("Mutex")}ready; sleep").pid.to_s
    assert_match(/^Thread waiter, .*waiting for a lock that holder holds$/, rblens!("snapshot", "--pid", pid).out)
    assert_match(/holding a lock that is waited for: holder\n +IO#read\n +Feed#fetch .*that holder holds: waiter$/m,
                 rblens!("snapshot", "--pid", pid, "--summary").out)
    assert_match(/waiter: Feed#guarded  app.rb:6, for a lock that holder holds$/,
                 rblens!("top", "--pid", pid, "--duration", "200ms").out)
  end

  def test_top_without_a_terminal_prints_a_picture_for_each_refresh
    pictures = top("--duration", "1s", "--refresh", "250ms").split(/^(?=.*app.rb\nThe last)/)
    timing { assert_includes 3..5, pictures.size }
    assert_match(/^ +\d+\.\d%.* main: /, pictures.last)
    idlers = /^ +- .* \d+\.\d% +- +\d+  idler-0 and 1 more: Object#down  app.rb:1, in Kernel#sleep$/
    assert_equal 1, pictures.last.scan(idlers).size
    assert_match(/^  1 thread waits for work$/, pictures.last)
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
