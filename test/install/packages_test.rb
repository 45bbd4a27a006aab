# frozen_string_literal: true

require_relative "../gem/profiling"

# What `make packages` and `make arm64` make, outside the checkout. They take minutes, so only `make verify` has them.
class PackagesTest < RbLensTest
  include Profiling

  CLEAN = ENV.keys.grep(/\A(RUBYOPT|RUBYLIB|BUNDLE|RBLENS_|MAKE)/).to_h { |name| [name, nil] }.freeze
  TOOLS = ENV.fetch("RBLENS_TOOLS")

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
    run!("gem", "install", "--local", "-N", "--install-dir", scratch("gems"), package("*[0-9].gem"),
         env: CLEAN)
    assert_records Dir[scratch("gems/gems/rblens-*/exe/rblens")].fetch(0), "inproc"
  end

  def install_precompiled(ruby, cpu, env)
    run!(ruby, "-rrubygems/gem_runner", "-e", "Gem::GemRunner.new.run(ARGV)", "--", "install", "--local", "-N",
         "--install-dir", env["GEM_HOME"], package("*-#{cpu}-linux-gnu.gem"), env: env)
  end

  # Nothing but Ruby is on the PATH.
  def slim(name)
    CLEAN.merge("PATH" => scratch("nothing"), "GEM_HOME" => scratch(name))
  end

  ["/usr/bin/ruby", *%w[3.1 3.2 3.3 3.4 4.0].map { "#{TOOLS}/rubies/#{_1}/bin/ruby" }].each_with_index do |ruby, index|
    define_method("test_the_precompiled_gem_on_ruby_#{index.zero? ? "of_the_system" : ruby[/\d\.\d(?=.bin)/]}") do
      env = slim("gems")
      install_precompiled(ruby, RbConfig::CONFIG["host_cpu"], env)
      rblens = [ruby, scratch("gems/bin/rblens")]
      [[], %w[--native], %w[--mode retained]].each do |options|
        run!(*rblens, "record", "-q", "-o", "a.rbl", *options, "--", ruby, program("alpha(0.3)"), env: env)
        found = JSON.parse(run!(*rblens, "report", "--json", "a.rbl", env: env).out)
        assert_equal %w[inproc layout], found.values_at("engine", "walker")
        assert_equal %w[alpha], parts(found) unless options.include?("retained")
      end
      refute_match(/built without/, run_command(*rblens, "doctor", "--pid", Process.pid.to_s, env: env).out)
    end
  end

  def test_the_precompiled_gem_on_arm64
    ruby = "#{TOOLS}/debian-arm64/bin/ruby"
    install_precompiled(ruby, "aarch64", slim("gems"))
    run = run!(ruby, program('require "rblens"; print RbLens.profile { alpha(0.3) }.to_json'), env: slim("gems"))
    found = JSON.parse(run.out)
    assert_equal ["layout", %w[alpha]], [found["walker"], parts(found)]
    binary = Dir[scratch("gems/gems/*/lib/rblens/precompiled/aarch64-linux/rblens")].fetch(0)
    fixture = File.join(ROOT, "test/fixtures/version_1.rbl")
    assert_equal rblens!("report", "--json", fixture).out,
                 run!("qemu-aarch64", "-L", "#{TOOLS}/debian-arm64/root", binary, "report", "--json", fixture).out
  end

  def test_the_precompiled_gems_name_no_libruby_and_no_recent_glibc
    %w[x86_64 aarch64].each do |cpu|
      run!("gem", "unpack", "--target", cpu, package("*-#{cpu}-linux-gnu.gem"), env: CLEAN)
      files = Dir[scratch(cpu, "*/lib/rblens/precompiled/**/rblens{,.so}")]
      assert_equal 6, files.size
      needs = run!(tool("readelf"), "--dynamic", "--version-info", *files).out
      assert_empty needs.scan(/NEEDED.*\[(.*)\]/).flatten.grep_v(/\A(lib(c|m|z|dl|rt|pthread)\.so\.\d|ld-linux)/)
      refute_match(/RPATH|RUNPATH/, needs)
      assert_operator needs.scan(/GLIBC_2\.(\d+)/).flatten.map(&:to_i).max, :<=, 28
    end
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
