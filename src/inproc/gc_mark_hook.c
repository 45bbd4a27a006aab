#include "inproc/gc_mark_hook.h"

#include "base/fault_guard.h"
#include "inproc/alloc_sampler.h"
#include "inproc/fallback_walker.h"
#include "inproc/fiber_ids.h"
#include "inproc/memory_counters.h"
#include "inproc/ring_drain.h"
#include "inproc/ruby_compat.h"
#include "inproc/sample_own_stack.h"
#include "inproc/stack_capture.h"

static struct {
    VALUE object;
    void (*at_exit)(void);
} gc_hook;

/* Stacks cannot be read while objects move, so the stack that triggered the compaction is sent before it starts. */
static void before_moving(void) {
    rbl_inproc_thread *thread = rbl_threads_find(rb_thread_current());
    bool locked = rbl_thread_lock(thread);
    if (locked) {
        rbl_self_emit_pending(thread);
        bool sent = rbl_capture_stack(thread, NULL) == RBL_LOSS_NONE;
        thread->gc_signature = sent ? rbl_capture_signature(thread) : 0;
    }
    rbl_engine.compacting_gc = rbl_vm_gc_count(&rbl_engine.vm) + 1;
    if (locked) rbl_thread_unlock(thread);
    rbl_guard_await_others();
}

static void before_sweep(void) {
    rbl_vm_gc gc = rbl_vm_gc_state(&rbl_engine.vm);
    gc.marking |= gc.global;
    if (gc.running && gc.marking) rbl_engine.compacting_gc = 0;
    if (gc.compacting && gc.marking) before_moving();
    rbl_engine.marking = gc.running && gc.marking;
    rbl_drain();
    rbl_engine.marking = false;
    rbl_fiber_ids_forget_ended();
    rbl_resolver_forget(rbl_engine.resolver, !(gc.running && gc.minor));
}

/* Our object has no write barrier, so every GC calls this, and an incremental GC calls it again when marking ends. So
 * no object that is alive now can be freed before the next call. */
static void on_mark(void *unused) {
    (void)unused;
    if (!rbl_engine.active) return;
    pthread_mutex_lock(&rbl_engine.drain);
    int64_t started = rbl_now();
    if (rbl_engine.active && rbl_engine.vm.layout) before_sweep();
    if (!rbl_engine.vm.layout) rbl_fallback_mark();
    rbl_allocations_on_mark();
    rbl_memory_copy();
    rbl_engine.gc_epoch++;
    rbl_add_cost(rbl_now() - started);
    pthread_mutex_unlock(&rbl_engine.drain);
}

static void on_compact(void *unused) {
    (void)unused;
    rbl_allocations_on_compact();
    rbl_engine.moves++;
    rbl_engine.gc_epoch++;
}

static void on_free(void *unused) {
    (void)unused;
    gc_hook.at_exit();
}

static const rb_data_type_t TYPE = {
    .wrap_struct_name = "rblens/collector",
    .function = {.dmark = on_mark, .dfree = on_free, .dcompact = on_compact},
};

void rbl_gc_install(void (*at_exit)(void)) {
    gc_hook.at_exit = at_exit;
    rb_gc_register_address(&gc_hook.object);
    gc_hook.object = rb_data_typed_object_wrap(0, &gc_hook, &TYPE);
}
