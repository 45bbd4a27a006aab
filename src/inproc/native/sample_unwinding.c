#include "inproc/native/sample_unwinding.h"

#include "inproc/native/cpu_timers.h"
#include "inproc/native/native_stack_copy.h"
#include "inproc/native_frames.h"
#include "inproc/ring_drain.h"
#include "inproc/stack_capture.h"
#include "record/synthetic_frames.h"

rbl_unwinding_state rbl_unwinding;

static bool may_have_unloadable_frames(const rbl_pc_cache *sites, const rbl_trace *trace) {
    bool found = !trace->whole;
    for (size_t i = 0; i < trace->pcs.len && !found; i++)
        found = sites->all.items[trace->pcs.items[i]].region->code == RBL_CODE_OTHER;
    return found;
}

/* The stack may have been copied before a dlclose, and another library may now be at one of its addresses. */
void rbl_unwinding_unwind(const rbl_native_stack_message *message, rbl_trace *out) {
    rbl_pc_cache *sites = &rbl_unwinding.sites;
    rbl_native_stack stack = {message->registers, {message->bytes, message->head.count}, message->rooted};
    rbl_unwind(sites, &stack, out);
    if (!may_have_unloadable_frames(sites, out) || rbl_library_list_is_current(message->loads)) return;
    sites->distrust_unloadable = true;
    rbl_unwind(sites, &stack, out);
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

/* The line of the leaf is left out, since its callers are the same for every line. */
static uint64_t call_key(rbl_stack_id ruby) {
    return rbl_pair(rbl_stack_at(&rbl_engine.tables, ruby)->parent, rbl_stack_function(&rbl_engine.tables, ruby));
}

static void remember_callers(rbl_map *callers, rbl_stack_id ruby, rbl_stack_id merged) {
    const rbl_tables *tables = &rbl_engine.tables;
    for (; ruby && merged && merged != ruby; merged = rbl_stack_at(tables, merged)->parent) {
        const rbl_stack *own = rbl_stack_at(tables, ruby);
        const rbl_stack *mixed = rbl_stack_at(tables, merged);
        if (mixed->frame != own->frame) continue;
        if (rbl_map_get(callers, call_key(ruby)) == mixed->parent) return;
        rbl_map_put(callers, call_key(ruby), mixed->parent);
        ruby = own->parent;
    }
}

/* The Ruby stack with the native callers that were last seen in it; 0 if none were. */
static rbl_stack_id with_callers(const rbl_map *callers, rbl_stack_id ruby) {
    rbl_stack_id parent = ruby ? rbl_map_get(callers, call_key(ruby)) : 0;
    return parent ? rbl_intern_stack(&rbl_engine.tables, parent, rbl_stack_at(&rbl_engine.tables, ruby)->frame) : 0;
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
    bool on_cpu = anchors->native_stack == RBL_NATIVE_STACK_ON_CPU;
    rbl_stack_id busy[RBL_NATIVES];
    rbl_stack_id *merged = on_cpu ? busy : thread->drained.merged;
    rbl_unwinding_merge(merging, merged);
    if (!on_cpu) thread->drained.merged_activity = message->head.activity;
    for (int native = RBL_NATIVE_FOLDED; native < RBL_NATIVES; native++) {
        if (!merged[native]) continue;
        if (on_cpu) rbl_map_put(&rbl_unwinding.busy[native], rbl_pair(ruby, message->head.activity), merged[native]);
        if (!rbl_engine.signals) remember_callers(&rbl_unwinding.callers[native], ruby, merged[native]);
    }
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
    if (!merged) merged = with_callers(&rbl_unwinding.callers[native], thread->drained.stack);
    if (!merged || (collecting && thread->drained.merged_activity != activity)) return;
    slice->stack =
        slice->gc && !collecting ? rbl_push_gc(&rbl_engine.tables, merged, rbl_gc_phase_name(activity)) : merged;
}

void rbl_unwinding_forget_stacks(void) {
    for (int native = 0; native < RBL_NATIVES; native++) {
        rbl_map_free(&rbl_unwinding.busy[native]);
        rbl_map_free(&rbl_unwinding.callers[native]);
    }
}

void rbl_unwinding_carry_over(const rbl_tables *old, rbl_stack_id stacks[RBL_NATIVES]) {
    for (int native = 0; native < RBL_NATIVES; native++)
        stacks[native] = rbl_tables_copy_stack(&rbl_engine.tables, old, stacks[native]);
}
