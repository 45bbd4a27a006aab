# frozen_string_literal: true

require_relative "../gem/profiling"

# What `make packages` and `make arm64` make, outside the checkout. They take minutes, so only `make verify` has them.
class PackagesTest < RbLensTest
  include Profiling

  CLEAN = ENV.keys.grep(/\A(RUBYOPT|RUBYLIB|BUNDLE|RBLENS_|MAKE)/).to_h { |name| [name, nil] }.freeze

  def self.made
    @made ||= system({ "MAKEFLAGS" => nil }, "make", "-s", "-C", ROOT, "packages", out: File::NULL, exception: true)
  end

  def package(pattern)
    self.class.made
    Dir["#{BUILD}/packages/#{pattern}"].fetch(0)
  end

  def assert_records(rblens, engine)
    run!(rblens, "record", "-q", "-o", "a.rbl", "--", "/usr/bin/ruby", program("alpha(0.3)"), env: CLEAN)
    found = JSON.parse(run!(rblens, "report", "--json", "a.rbl", env: CLEAN).out)
    assert_equal [engine, %w[alpha]], [found["engine"], parts(found)]
  end

  def test_the_deb
    run!(tool("dpkg-deb"), "--extract", package("*.deb"), "root")
    assert_records scratch("root/usr/bin/rblens"), "inproc"
    run = run!("/usr/bin/ruby", "-w", "-I", scratch("root/usr/lib/ruby/vendor_ruby"),
               program('require "rblens"; require "rblens/stackprof"; print RbLens.profile { beta }.to_json'),
               env: CLEAN)
    assert_equal [%w[beta], ""], [parts(JSON.parse(run.out)), run.err]
    unit = File.read(scratch("root/lib/systemd/system/rblens-agent.service"))
    File.write(scratch("agent.service"), unit.sub("/usr/bin/", scratch("root/usr/bin/")))
    assert_empty run!(tool("systemd-analyze"), "verify", "--man=no", scratch("agent.service")).err
  end

  def test_the_self_contained_binary
    FileUtils.cp(package("*-linux"), scratch("rblens"))
    assert_records scratch("rblens"), "attach"
    skip "chroot needs root" unless Process.euid.zero?
    assert_match(/Object#alpha/, run!(tool("chroot"), scratch, "/rblens", "report", "/a.rbl").out)
  end

  def test_the_gem
    run!("gem", "install", "--local", "-N", "--install-dir", scratch("gems"), package("*.gem"),
         env: CLEAN.merge("MAKEFLAGS" => "-j2"))
    assert_records Dir[scratch("gems/gems/rblens-*/exe/rblens")].fetch(0), "inproc"
  end

  def test_the_core_on_arm64
    run!("make", "-s", "-C", ROOT, "arm64", env: { "MAKEFLAGS" => nil })
    tests = Dir["#{BUILD}/arm64/test/**/*_test"]
    assert_operator tests.size, :>, 20
    tests.each { |test| assert_match(/^[1-9]\d* passed, 0 failed/, run!("qemu-aarch64", test).out, test) }
    fixture = File.join(ROOT, "test/fixtures/version_1.rbl")
    assert_equal rblens!("report", "--json", fixture).out,
                 run!("qemu-aarch64", "#{BUILD}/arm64/rblens", "report", "--json", fixture).out
  end
end
