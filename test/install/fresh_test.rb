# frozen_string_literal: true

require_relative "../test_helper"

# The README's two commands, on a clone of HEAD in a minimal Debian that has only `make`. It takes a quarter of an hour,
# so only `make verify` has it.
class FreshMachineTest < RbLensTest
  # The mounts are in their own namespace, and end with it. Unlike chroot, pivot_root lets tests make more namespaces.
  ENTER = <<~SH
    set -e
    mount --bind machine machine
    for part in proc sys dev; do mount --rbind /$part machine/$part; done
    cd machine && pivot_root . mnt && cd /opt/rblens && exec "$@"
  SH
  CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
  PLAIN = { "PATH" => "/usr/sbin:/usr/bin:/sbin:/bin", "HOME" => "/root", "LANG" => "C.UTF-8",
            "NODE_EXTRA_CA_CERTS" => "/etc/outer.crt" }.freeze

  def inside(*command)
    run = run_command("unshare", "--mount", "sh", "-c", ENTER, "sh", *command, env: PLAIN, unsetenv_others: true)
    File.write(ENV.fetch("TRUTH_LOG"), "#{command.join(" ")}\n#{run.out}#{run.err}", mode: "a") if ENV["TRUTH_LOG"]
    run
  end

  def inside!(*command)
    run = inside(*command)
    assert_predicate run.status, :success?, (run.out + run.err).scrub.lines.last(60).join
    run.out
  end

  def setup
    skip "it needs root" unless Process.euid.zero?
    release = File.read("/etc/os-release")[/^VERSION_CODENAME=(\w+)/, 1]
    run!(tool("debootstrap"), "--variant=minbase", "--include=make", release, "machine")
    FileUtils.cp(CERTIFICATES, scratch("machine/etc/outer.crt"))
    FileUtils.cp("/etc/hosts", scratch("machine/etc/hosts"))
    # A package must not start its server.
    File.write(scratch("machine/usr/sbin/policy-rc.d"), "#!/bin/sh\nexit 101\n", perm: 0o755)
    run!("git", "clone", "-q", ROOT, "machine/opt/rblens")
  end

  def test_the_two_commands
    assert_empty Dir[scratch("machine/usr/bin/{cc,gcc,clang,ruby,node}")]
    refused = inside("setpriv", "--reuid=65534", "make", "demo")
    assert_match(/Run: sudo .*apt-get install .* gcc .* ruby-dev/, refused.err)
    assert_match(/RDoc::.*The flame graph is/m, inside!("make", "demo"))
    assert_match(/<svg/, File.read(scratch("machine/opt/rblens/build/demo.svg")))
    assert_match(/\A\d{3,} passed, 0 failed/, inside!("make", "test").lines.last)
  end
end
