# frozen_string_literal: true

require_relative "../gem/profiling"

# Each way of installing, then the main job from another directory.
class InstallTest < RbLensTest
  include Profiling

  LINUX = RUBY_PLATFORM.include?("linux")

  # Nothing of this checkout, or of an outer make or Bundler, may be found by accident.
  def env
    cleared = ENV.keys.grep(/\A(RUBYOPT|RUBYLIB|BUNDLE|RBLENS_)/).to_h { |name| [name, nil] }
    path = [scratch("gems/bin"), RbConfig::CONFIG["bindir"], ENV.fetch("PATH")].join(File::PATH_SEPARATOR)
    homes = { "GEM_HOME" => scratch("gems"), "BUNDLE_PATH" => scratch("bundle"), "BUNDLE_USER_HOME" => scratch }
    cleared.merge(homes, "PATH" => path, "MAKEFLAGS" => nil)
  end

  def shell!(*command)
    run!(*command, env: env)
  end

  def gem!(*arguments)
    shell!(RUBY, "-rrubygems/gem_runner", "-e", "Gem::GemRunner.new.run(ARGV)", "--", *arguments)
  end

  def bundle
    [RUBY, "-e", 'load Gem.bin_path("bundler", "bundle")', "--"]
  end

  def assert_command_works(*rblens)
    run = run_command(*rblens, "record", "-o", "a.rbl", "--", RUBY, program("alpha; print 'ran'; exit 3"), env: env)
    assert_equal ["ran", 3], [run.out, run.status.exitstatus], run.err
    assert_equal %w[alpha], parts(JSON.parse(shell!(*rblens, "report", "--json", "a.rbl").out))
    shell!(*rblens, "export", "a.rbl", "-o", "a.svg")
    assert_output_file("a.svg")
  end

  def assert_library_works(*ruby)
    run = shell!(*ruby, "-w", program('require "rblens"; print RbLens.profile { alpha }.to_json'))
    assert_equal %w[alpha], parts(JSON.parse(run.out))
    refute_match(/rblens/, run.err)
    run!(*ruby, "-rrblens/auto", program("alpha"), env: env.merge("RBLENS_OUT" => "auto.collapsed"))
    assert_output_file("auto.collapsed")
  end

  def ebpf_verdict(*rblens)
    run_command(*rblens, "doctor", "--pid", Process.pid.to_s, env: env).out.lines.grep(/^\w+ +eBPF/).fetch(0)
  end

  def assert_runs_jobs_unless_told(directory)
    assert_match(/^again -j\d all$/, shell!("make", "-C", directory, "MAKE=echo again").out)
    assert_match(/^again all$/, shell!("make", "-j3", "-C", directory, "MAKE=echo again").out)
  end

  def test_the_built_gem
    shell!("sh", "-c", 'cd "$0" && gem build rblens.gemspec -o "$1"', ROOT, scratch("rblens.gem"))
    # A gemrc may name a home that overrides GEM_HOME.
    gem!("install", "--local", "--no-document", "--install-dir", scratch("gems"), "rblens.gem")
    assert_command_works("rblens")
    assert_equal ebpf_verdict(RBLENS), ebpf_verdict("rblens") if LINUX
    assert_library_works(RUBY)
    makefile = Dir[scratch("gems/gems/rblens-*/ext/rblens/Makefile")].fetch(0)
    refute_match(/^CFLAGS.*-Werror/, File.read(makefile))
    assert_runs_jobs_unless_told(File.dirname(makefile))

    # A binary that has no extension for this Ruby finds the gem's, though Bundler hides it.
    FileUtils.mkdir(scratch("bare"))
    FileUtils.cp_r([RBLENS, File.join(ROOT, "lib")], scratch("bare"))
    File.write(scratch("Gemfile"), "")
    shell!(*bundle, "install", "--local")
    assert_command_works(*bundle, "exec", scratch("bare/rblens"))
  end

  def make_repository(directory)
    listed = shell!("git", "-C", ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard").out.split("\0")
    listed.select { |path| File.file?(File.join(ROOT, path)) }.each do |path|
      FileUtils.mkdir_p(File.dirname(File.join(directory, path)))
      FileUtils.cp(File.join(ROOT, path), File.join(directory, path), preserve: true)
    end
    git = ["git", "-C", directory, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    [%w[init -q], %w[add .], %w[commit -q --no-gpg-sign -m test]].each { |words| shell!(*git, *words) }
  end

  def test_a_gemfile_with_a_git_url_and_no_clang
    skip "this is not a git checkout" unless File.exist?(File.join(ROOT, ".git"))
    make_repository(scratch("repository"))
    File.write(scratch("Gemfile"), "gem 'rblens', git: 'file://#{scratch("repository")}'\n")
    run!(*bundle, "install", env: env.merge("RBLENS_CLANG" => "no-such-clang", "RBLENS_CFLAGS" => "-O0"))
    FileUtils.remove_entry(scratch("repository"))
    assert_match(/built without eBPF. Install clang/, ebpf_verdict(*bundle, "exec", "rblens")) if LINUX
    assert_command_works(*bundle, "exec", "rblens")
    assert_library_works(*bundle, "exec", RUBY, "-rbundler/setup")
  end

  def test_make_install_with_a_prefix_and_a_staging_directory
    FileUtils.mkdir(scratch("build"))
    places = ["BUILD=#{scratch("build")}", "DESTDIR=#{scratch("stage")}", "PREFIX=/opt/tools"]
    shell!("make", "-s", "-j2", "-C", ROOT, "install", "RUBY=#{RUBY}", "CFLAGS=-O0", *places)
    FileUtils.remove_entry(scratch("build"))
    FileUtils.mv(scratch("stage/opt/tools"), scratch("moved"))
    assert_equal %w[_rblens rblens rblens.1 rblens.fish],
                 Dir[scratch("moved/share/*/*/*")].select { |path| File.size?(path) }.map { File.basename(_1) }.sort
    assert_command_works(scratch("moved/bin/rblens"))
    assert_library_works(RUBY, "-I", scratch("moved/lib/rblens"))
  end
end
