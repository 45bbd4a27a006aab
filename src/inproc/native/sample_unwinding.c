#include "inproc/native/sample_unwinding.h"

#include "inproc/native/cpu_timers.h"
#include "inproc/native/native_stack_copy.h"
#include "inproc/native_frames.h"
#include "inproc/ring_drain.h"
#include "inproc/stack_capture.h"
#include "record/synthetic_frames.h"

rbl_unwinding_state rbl_unwinding;

/* The stack may have been copied before a dlclose, and another library may now be at one of its addresses. */
void rbl_unwinding_unwind(const rbl_native_stack_message *message, rbl_trace *out) {
    rbl_pc_cache *sites = &rbl_unwinding.sites;
    rbl_native_stack stack = {message->registers, {message->bytes, message->head.count}, message->rooted};
    sites->distrust_unloadable = !rbl_library_list_is_current(message->loads);
    uint64_t openings = sites->mappings.openings;
    rbl_unwind(sites, &stack, out);
    if (!sites->distrust_unloadable && (sites->has_unloaded || sites->mappings.openings != openings) &&
        !rbl_library_list_is_current(message->loads)) {
        sites->distrust_unloadable = true;
        rbl_unwind(sites, &stack, out);
    }
    sites->distrust_unloadable = false;
}

/* A blocked thread is unwound only once, so after a library is loaded /proc/self/maps is read again without the usual
 * backoff. */
static bool force_maps_reread(void) {
    rbl_library_list now = rbl_library_list_now();
    if (now.digest == rbl_unwinding.loads.digest) return false;
    rbl_unwinding.loads = now;
    rbl_unwinding.sites.mappings.next_reading = 0;
    return true;
}

bool rbl_unwinding_unwind_sleeper(uint32_t tid, const rbl_inproc_thread *thread) {
    rbl_native_stack stack = {0};
    int64_t cpu = tid ? rbl_thread_cpu_time(tid) : -1;
    if (cpu < 0 || !rbl_registers_of_sleeper(rbl_unwinding.directory, (pid_t)tid, &stack.registers)) return false;
    rbl_native_copy_blocked(thread, &stack, &rbl_unwinding.room);
    rbl_unwind(&rbl_unwinding.sites, &stack, &rbl_unwinding.trace);
    if (!rbl_unwinding.trace.whole && rbl_unwinding.sites.outdated && force_maps_reread())
        rbl_unwind(&rbl_unwinding.sites, &stack, &rbl_unwinding.trace);
    return rbl_thread_cpu_time(tid) == cpu;
}

void rbl_unwinding_merge(rbl_mixed_stack_input merging, rbl_stack_id out[RBL_NATIVES]) {
    for (int native = RBL_NATIVE_FOLDED; native < RBL_NATIVES; native++) {
        merging.unfolded = native == RBL_NATIVE_ALL;
        out[native] = rbl_engine.native & 1 << native ? rbl_mixed_stack_build(&rbl_unwinding.sites, &merging) : 0;
    }
}

/* The native stack is read only now, so it matches the Ruby stack only if the thread has not run since. */
static bool is_still_blocked(const rbl_inproc_thread *thread, const rbl_frame_anchors *anchors) {
    const rbl_signal_target *target = thread->target;
    if (anchors->number != thread->stacks_sent || !thread->live || !target || target->thread != thread) return false;
    int64_t cpu = rbl_thread_cpu_time(thread->tid);
    return rbl_capture_signature(thread) == anchors->signature && rbl_unwinding_unwind_sleeper(thread->tid, thread) &&
           rbl_thread_cpu_time(thread->tid) == cpu;
}

/* Used in place of an activity, as the key for a stack that was taken at a safe point. */
enum { CALLERS_ONLY = RBL_ACTIVITIES };

static void remember(rbl_stack_id ruby, uint32_t activity, const rbl_stack_id merged[RBL_NATIVES]) {
    for (int native = RBL_NATIVE_FOLDED; native < RBL_NATIVES; native++) {
        if (merged[native]) rbl_map_put(&rbl_unwinding.busy[native], rbl_pair(ruby, activity), merged[native]);
    }
}

void rbl_native_on_stack(const rbl_stack_message *message, const rbl_resolved *stacks) {
    rbl_inproc_thread *thread = message->head.thread;
    const rbl_frame_anchors *anchors = rbl_frame_anchors_of(message);
    rbl_mixed_stack_input merging = {
        .stacks = stacks, .entries = anchors->entries, .depth = message->kept + message->head.count};
    rbl_stack_id ruby = stacks && merging.depth ? stacks[merging.depth - 1].stack : 0;
    if (!rbl_unwinding.started || !ruby ||
        (anchors->native_stack == RBL_NATIVE_STACK_BLOCKED && !is_still_blocked(thread, anchors)))
        return;
    merging.trace = anchors->native_stack == RBL_NATIVE_STACK_BLOCKED  ? &rbl_unwinding.trace
                    : anchors->native_stack == RBL_NATIVE_STACK_MISSED ? NULL
                                                                       : &thread->drained.trace;
    merging.outer = anchors->native_stack == RBL_NATIVE_STACK_CALLERS;
    merging.collecting = message->head.activity >= RBL_ACTIVITY_GC;
    merging.phase = rbl_gc_phase_name(message->head.activity);
    if (anchors->native_stack != RBL_NATIVE_STACK_ON_CPU) {
        rbl_unwinding_merge(merging, thread->drained.merged);
        thread->drained.merged_activity = message->head.activity;
        if (merging.outer && !rbl_engine.signals) remember(ruby, CALLERS_ONLY, thread->drained.merged);
        return;
    }
    rbl_stack_id merged[RBL_NATIVES];
    rbl_unwinding_merge(merging, merged);
    remember(ruby, message->head.activity, merged);
}

/* The CPU clock's signal is rarer than short calls, so its native frames are reused for later slices with the same Ruby
 * stack. */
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
