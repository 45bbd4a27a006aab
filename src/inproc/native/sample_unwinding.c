#include "inproc/native/sample_unwinding.h"

#include "inproc/native/foreign_threads.h"
#include "inproc/native/native_stack_copy.h"
#include "inproc/native_frames.h"
#include "inproc/ring_drain.h"
#include "inproc/stack_capture.h"
#include "record/synthetic_frames.h"

rbl_unwinding_state rbl_unwinding;

/* The stack may be older than a dlclose, and another library be where one of its own was. */
void rbl_unwinding_unwind(const rbl_native_stack_message *message, rbl_trace *out) {
    rbl_pc_cache *sites = &rbl_unwinding.sites;
    rbl_native_stack stack = {message->registers, {message->bytes, message->head.count}, message->rooted};
    sites->wary = !rbl_library_list_is_current(message->loads);
    uint64_t openings = sites->regions.openings;
    rbl_unwind(sites, &stack, out);
    if (!sites->wary && (sites->restless || sites->regions.openings != openings) &&
        !rbl_library_list_is_current(message->loads)) {
        sites->wary = true;
        rbl_unwind(sites, &stack, out);
    }
    sites->wary = false;
}

/* A sleeper is read only once, so for a new library the list of regions is read again without the usual rest. */
static bool hasten_listing(void) {
    rbl_library_list now = rbl_library_list_now();
    if (now.digest == rbl_unwinding.loads.digest) return false;
    rbl_unwinding.loads = now;
    rbl_unwinding.sites.regions.next_reading = 0;
    return true;
}

bool rbl_unwinding_unwind_sleeper(uint32_t tid, const rbl_inproc_thread *thread) {
    rbl_native_stack stack = {0};
    int64_t cpu = tid ? rbl_thread_cpu_time(tid) : -1;
    if (cpu < 0 || !rbl_registers_of_sleeper(rbl_unwinding.directory, (pid_t)tid, &stack.registers)) return false;
    rbl_native_copy_blocked(thread, &stack, &rbl_unwinding.room);
    rbl_unwind(&rbl_unwinding.sites, &stack, &rbl_unwinding.trace);
    if (!rbl_unwinding.trace.whole && rbl_unwinding.sites.outdated && hasten_listing())
        rbl_unwind(&rbl_unwinding.sites, &stack, &rbl_unwinding.trace);
    return rbl_thread_cpu_time(tid) == cpu;
}

void rbl_unwinding_merge(rbl_mixed_stack_input merging, rbl_stack_id out[RBL_NATIVES]) {
    for (int native = RBL_NATIVE_FOLDED; native < RBL_NATIVES; native++) {
        merging.unfolded = native == RBL_NATIVE_ALL;
        out[native] = rbl_engine.native & 1 << native ? rbl_merge(&rbl_unwinding.sites, &merging) : 0;
    }
}

void rbl_native_on_native_stack(const rbl_native_stack_message *message) {
    rbl_inproc_thread *thread = message->head.thread;
    if (!rbl_unwinding.started) return;
    if (!thread) {
        rbl_foreign_threads_sample(message);
        return;
    }
    rbl_unwinding_unwind(message, &thread->drained.trace);
    if (thread->drained.trace.whole && !message->rooted) thread->native_top = thread->drained.trace.top;
}

/* Its native stack is read only now, and belongs with the Ruby stack if that is still the same. */
static bool still_sleeps(const rbl_inproc_thread *thread, const rbl_frame_anchors *ties) {
    const rbl_signal_target *target = thread->target;
    if (ties->number != thread->stacks_sent || !thread->live || !target || target->thread != thread) return false;
    int64_t cpu = rbl_thread_cpu_time(thread->tid);
    return rbl_capture_signature(thread) == ties->signature && rbl_unwinding_unwind_sleeper(thread->tid, thread) &&
           rbl_thread_cpu_time(thread->tid) == cpu;
}

/* Stands for an activity, in the key of a stack that was taken at a safe point. */
enum { CALLERS_ONLY = RBL_ACTIVITIES };

static void remember(rbl_stack_id ruby, uint32_t activity, const rbl_stack_id merged[RBL_NATIVES]) {
    for (int native = RBL_NATIVE_FOLDED; native < RBL_NATIVES; native++) {
        if (merged[native]) rbl_map_put(&rbl_unwinding.busy[native], rbl_pair(ruby, activity), merged[native]);
    }
}

void rbl_native_on_stack(const rbl_stack_message *message, const rbl_resolved *stacks) {
    rbl_inproc_thread *thread = message->head.thread;
    const rbl_frame_anchors *ties = rbl_frame_anchors_of(message);
    rbl_mixed_stack_input merging = {
        .stacks = stacks, .entries = ties->entries, .depth = message->kept + message->head.count};
    rbl_stack_id ruby = stacks && merging.depth ? stacks[merging.depth - 1].stack : 0;
    if (!rbl_unwinding.started || !ruby ||
        (ties->native_stack == RBL_NATIVE_STACK_BLOCKED && !still_sleeps(thread, ties)))
        return;
    merging.trace = ties->native_stack == RBL_NATIVE_STACK_BLOCKED  ? &rbl_unwinding.trace
                    : ties->native_stack == RBL_NATIVE_STACK_MISSED ? NULL
                                                                    : &thread->drained.trace;
    merging.outer = ties->native_stack == RBL_NATIVE_STACK_CALLERS;
    merging.collecting = message->head.activity >= RBL_ACTIVITY_GC;
    merging.phase = rbl_gc_phase_name(message->head.activity);
    if (ties->native_stack != RBL_NATIVE_STACK_ON_CPU) {
        rbl_unwinding_merge(merging, thread->drained.merged);
        thread->drained.merged_activity = message->head.activity;
        if (merging.outer && !rbl_engine.signals) remember(ruby, CALLERS_ONLY, thread->drained.merged);
        return;
    }
    rbl_stack_id merged[RBL_NATIVES];
    rbl_unwinding_merge(merging, merged);
    remember(ruby, message->head.activity, merged);
}

/* A CPU clock's signal is rarer than a short call, so its stack also stands for the next calls from the same place. */
void rbl_native_add_frames(const rbl_inproc_thread *thread, rbl_activity activity, rbl_native native,
                           rbl_slice *slice) {
    rbl_stack_id merged = thread->drained.merged[native];
    bool collecting = merged && thread->drained.merged_activity >= RBL_ACTIVITY_GC;
    rbl_stack_id busy = rbl_map_get(&rbl_unwinding.busy[native], rbl_pair(thread->drained.stack, activity));
    if (activity == RBL_ACTIVITY_RELEASED) slice->busy_stack = busy;
    if (busy && activity != RBL_ACTIVITY_RELEASED && !rbl_engine.signals && !thread->drained.off_cpu) {
        slice->stack = busy;
        return;
    }
    if (!merged) merged = rbl_map_get(&rbl_unwinding.busy[native], rbl_pair(thread->drained.stack, CALLERS_ONLY));
    if (!merged || (collecting && thread->drained.merged_activity != activity)) return;
    slice->stack =
        slice->gc && !collecting ? rbl_push_gc(&rbl_engine.tables, merged, rbl_gc_phase_name(activity)) : merged;
}

void rbl_unwinding_carry_over(const rbl_tables *old, rbl_stack_id stacks[RBL_NATIVES]) {
    for (int native = 0; native < RBL_NATIVES; native++)
        stacks[native] = rbl_tables_copy_stack(&rbl_engine.tables, old, stacks[native]);
}

void rbl_native_carry_over(const rbl_tables *old) {
    for (rbl_inproc_thread *thread = rbl_threads_first(); thread; thread = thread->next) {
        if (thread->drained.announced) rbl_unwinding_carry_over(old, thread->drained.merged);
    }
    if (!rbl_unwinding.started) return;
    rbl_pc_cache_forget(&rbl_unwinding.sites);
    for (int native = 0; native < RBL_NATIVES; native++) rbl_map_free(&rbl_unwinding.busy[native]);
    rbl_foreign_threads_carry_over(old);
}
