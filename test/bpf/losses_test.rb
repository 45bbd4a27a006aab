# frozen_string_literal: true

require_relative "bpf_helper"
require_relative "../support/truth_checks"

# Each way to lose a sample is counted under its reason, and gives no wrong name.
class BpfLossesTest < RbLensTest
  include TruthChecks
  include BpfHelper

  DOWN = "def down(n, &work); n.zero? ? yield : down(n - 1, &work); end"

  def test_a_full_ring
    target = start("#{DOWN}; ready; gets; down(2000) { burn 1; puts; gets; burn 0.3; puts }; sleep")
    whole = recording(target, "--interval", "1ms") do |pid|
      with_stopped(pid) { target.ask }
      sleep 0.1
      target.ask
    end
    timing do
      assert_operator lost(whole, "ring_full"), :>, 500
      assert_operator total(whole, "(lost)"), :>, 0.7
      assert_operator total(whole, "Object#burn"), :>, 0.2
    end
    assert_states_fill_lifetimes whole
  end

  # A C method's arguments lie on the VM stack, above its callers' environments.
  def test_an_unreadable_page
    File.write(scratch("hide.c"), <<~C)
      #include <stdint.h>
      #include <sys/mman.h>
      #include <time.h>
      void rb_define_global_function(const char *name, uintptr_t (*function)(int, uintptr_t *), int arity);
      static uintptr_t hide(int count, uintptr_t *arguments) {
          void *page = (void *)(((uintptr_t)arguments & -4096) - 8192);
          mprotect(page, 4096, PROT_NONE);
          for (clock_t stop = clock() + CLOCKS_PER_SEC * 3 / 10; clock() < stop;) continue;
          return mprotect(page, 4096, PROT_READ | PROT_WRITE) * count;
      }
      void Init_hide(void) { rb_define_global_function("hide", hide, -1); }
    C
    run!("cc", "-shared", "-fPIC", "hide.c", "-o", "hide.so")
    whole = record("--interval", "1ms", code: "require './hide'; #{DOWN}; down(1000) { hide(1) }").report
    timing { assert_operator lost(whole, "unreadable"), :>, 200 }
    assert_operator total(whole, "Kernel#hide"), :<, 0.01
  end

  def test_a_method_that_was_freed_before_it_was_named
    target = start(<<~RUBY)
      def define(name, count); Array.new(count) { |n| eval("def \#{name}\#{n}; burn 0.3; end") }; end
      ready; gets
      define("doomed", 1); doomed0; Object.send(:remove_method, :doomed0)
      3.times { GC.start }; define("impostor", 3000); puts
      sleep
    RUBY
    whole = recording(target, "--interval", "1ms") { |pid| with_stopped(pid) { target.ask } }
    timing { assert_operator lost(whole, "stale"), :>, 200 }
    assert_empty whole["functions"].map { |row| row["name"] }.grep(/impostor/)
  end

  def test_a_process_that_died_before_its_samples_were_named
    target = start("def last_words; burn 0.3; end; ready; gets; last_words; puts; sleep")
    run = while_attached(target.pid, "--interval", "1ms") do |pid|
      with_stopped(pid) do
        target.ask
        Process.kill(:KILL, target.pid)
        wait_until("it to die") { target.states == ["Z"] }
      end
    end
    assert_match(/has exited/, run.err)
    assert_whole report("out.rbl")
    timing { assert_operator lost(report("out.rbl"), "exited"), :>, 200 }
  end

  def test_most_ticks_are_kept_while_methods_are_redefined_and_moved
    recorded = record("--interval", "1ms", file: File.join(WORKLOADS, "call_graph.rb"))
    assert_only_real_calls recorded
    timing { assert_operator recorded.report["samples"]["recorded"], :>=, 0.9 * recorded.report["samples"]["expected"] }
  end
end
