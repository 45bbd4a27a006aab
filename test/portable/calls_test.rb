# frozen_string_literal: true

require_relative "../test_helper"

# A build with PORTABLE=1 imports nothing that only Linux has.
class CallsTest < RbLensTest
  LINUX_ONLY = /\b(syscall|prctl|madvise|gettid|timer_(create|settime|delete)|__libc_current_sigrt\w+)\b/.freeze

  def test_what_reads_another_process_says_that_it_needs_linux
    assert_fails 1, /--pid needs Linux/, "record", "--pid", Process.pid.to_s
    %w[snapshot top agent doctor].each { |command| assert_fails 2, /#{command} .*needs Linux/, command }
  end

  def test_no_linux_call_is_linked
    files = [RBLENS, *Dir.glob("#{BUILD}/lib/rblens/*/rblens.so")]
    assert_operator files.size, :>, 1
    files.each do |file|
      imports = run!("nm", "--dynamic", "--undefined-only", file).out
      assert_match(/\bmalloc\b/, imports)
      assert_empty imports.scan(LINUX_ONLY), file
      assert_empty File.binread(file).scan(%r{/proc/[[:graph:]]*}), file
    end
  end
end
