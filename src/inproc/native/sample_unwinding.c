#include "inproc/native/sample_unwinding.h"

#include "inproc/native/foreign_threads.h"
#include "inproc/native/native_stack_copy.h"
#include "inproc/native_frames.h"
#include "inproc/ring_drain.h"
#include "inproc/stack_capture.h"
#include "record/synthetic_frames.h"

rbl_weaver_state rbl_weaver;

/* The stack may be older than a dlclose, and another library be where one of its own was. */
void rbl_weaver_unwind(const rbl_machine_message *message, rbl_trace *out) {
    rbl_sites *sites = &rbl_weaver.sites;
    rbl_machine_stack stack = {message->registers, {message->bytes, message->head.count}, message->rooted};
    sites->wary = !rbl_loads_last(message->loads);
    uint64_t openings = sites->regions.openings;
    rbl_unwind(sites, &stack, out);
    if (!sites->wary && (sites->restless || sites->regions.openings != openings) && !rbl_loads_last(message->loads)) {
        sites->wary = true;
        rbl_unwind(sites, &stack, out);
    }
    sites->wary = false;
}

/* A sleeper is read only once, so for a new library the list of regions is read again without the usual rest. */
static bool hasten_listing(void) {
    rbl_loads now = rbl_loads_now();
    if (now.digest == rbl_weaver.loads.digest) return false;
    rbl_weaver.loads = now;
    rbl_weaver.sites.regions.next_reading = 0;
    return true;
}

bool rbl_weaver_unwind_sleeper(uint32_t tid, const rbl_inproc_thread *thread) {
    rbl_machine_stack stack = {0};
    int64_t cpu = tid ? rbl_task_cpu(tid) : -1;
    if (cpu < 0 || !rbl_registers_of_sleeper(rbl_weaver.directory, (pid_t)tid, &stack.registers)) return false;
    rbl_copy_sleeper(thread, &stack, &rbl_weaver.room);
    rbl_unwind(&rbl_weaver.sites, &stack, &rbl_weaver.trace);
    if (!rbl_weaver.trace.whole && rbl_weaver.sites.outdated && hasten_listing())
        rbl_unwind(&rbl_weaver.sites, &stack, &rbl_weaver.trace);
    return rbl_task_cpu(tid) == cpu;
}

void rbl_weaver_merge(rbl_merging merging, rbl_stack_id out[RBL_NATIVES]) {
    for (int native = RBL_NATIVE_FOLDED; native < RBL_NATIVES; native++) {
        merging.unfolded = native == RBL_NATIVE_ALL;
        out[native] = rbl_engine.native & 1 << native ? rbl_merge(&rbl_weaver.sites, &merging) : 0;
    }
}

void rbl_native_on_machine(const rbl_machine_message *message) {
    rbl_inproc_thread *thread = message->head.thread;
    if (!rbl_weaver.started) return;
    if (!thread) {
        rbl_strangers_sample(message);
        return;
    }
    rbl_weaver_unwind(message, &thread->drained.trace);
    if (thread->drained.trace.whole && !message->rooted) thread->native_top = thread->drained.trace.top;
}

/* Its native stack is read only now, and belongs with the Ruby stack if that is still the same. */
static bool still_sleeps(const rbl_inproc_thread *thread, const rbl_stack_ties *ties) {
    const rbl_target *target = thread->target;
    if (ties->number != thread->stacks_sent || !thread->live || !target || target->thread != thread) return false;
    int64_t cpu = rbl_task_cpu(thread->tid);
    return rbl_snapshot_signature(thread) == ties->signature && rbl_weaver_unwind_sleeper(thread->tid, thread) &&
           rbl_task_cpu(thread->tid) == cpu;
}

/* Stands for an activity, in the key of a stack that was taken at a safe point. */
enum { CALLERS_ONLY = RBL_DOINGS };

static void remember(rbl_stack_id ruby, uint32_t doing, const rbl_stack_id merged[RBL_NATIVES]) {
    for (int native = RBL_NATIVE_FOLDED; native < RBL_NATIVES; native++) {
        if (merged[native]) rbl_map_put(&rbl_weaver.busy[native], rbl_pair(ruby, doing), merged[native]);
    }
}

void rbl_native_on_stack(const rbl_stack_message *message, const rbl_resolved *stacks) {
    rbl_inproc_thread *thread = message->head.thread;
    const rbl_stack_ties *ties = rbl_ties_of(message);
    rbl_merging merging = {.stacks = stacks, .entries = ties->entries, .depth = message->kept + message->head.count};
    rbl_stack_id ruby = stacks && merging.depth ? stacks[merging.depth - 1].stack : 0;
    if (!rbl_weaver.started || !ruby || (ties->machine == RBL_MACHINE_ASLEEP && !still_sleeps(thread, ties))) return;
    merging.trace = ties->machine == RBL_MACHINE_ASLEEP   ? &rbl_weaver.trace
                    : ties->machine == RBL_MACHINE_MISSED ? NULL
                                                          : &thread->drained.trace;
    merging.outer = ties->machine == RBL_MACHINE_OUTER;
    merging.collecting = message->head.doing >= RBL_DOING_GC;
    merging.phase = rbl_gc_phase_name(message->head.doing);
    if (ties->machine != RBL_MACHINE_BUSY) {
        rbl_weaver_merge(merging, thread->drained.merged);
        thread->drained.merged_doing = message->head.doing;
        if (merging.outer && !rbl_engine.signals) remember(ruby, CALLERS_ONLY, thread->drained.merged);
        return;
    }
    rbl_stack_id merged[RBL_NATIVES];
    rbl_weaver_merge(merging, merged);
    remember(ruby, message->head.doing, merged);
}

/* A CPU clock's signal is rarer than a short call, so its stack also stands for the next calls from the same place. */
void rbl_native_adorn(const rbl_inproc_thread *thread, rbl_doing doing, rbl_native native, rbl_span *span) {
    rbl_stack_id merged = thread->drained.merged[native];
    bool collecting = merged && thread->drained.merged_doing >= RBL_DOING_GC;
    rbl_stack_id busy = rbl_map_get(&rbl_weaver.busy[native], rbl_pair(thread->drained.stack, doing));
    if (doing == RBL_DOING_AWAY) span->busy_stack = busy;
    if (busy && doing != RBL_DOING_AWAY && !rbl_engine.signals && !thread->drained.off_cpu) {
        span->stack = busy;
        return;
    }
    if (!merged) merged = rbl_map_get(&rbl_weaver.busy[native], rbl_pair(thread->drained.stack, CALLERS_ONLY));
    if (!merged || (collecting && thread->drained.merged_doing != doing)) return;
    span->stack = span->gc && !collecting ? rbl_push_gc(&rbl_engine.tables, merged, rbl_gc_phase_name(doing)) : merged;
}

void rbl_weaver_carry_over(const rbl_tables *old, rbl_stack_id stacks[RBL_NATIVES]) {
    for (int native = 0; native < RBL_NATIVES; native++)
        stacks[native] = rbl_tables_copy_stack(&rbl_engine.tables, old, stacks[native]);
}

void rbl_native_carry_over(const rbl_tables *old) {
    for (rbl_inproc_thread *it = rbl_threads_first(); it; it = it->next) {
        if (it->drained.announced) rbl_weaver_carry_over(old, it->drained.merged);
    }
    if (!rbl_weaver.started) return;
    rbl_sites_forget(&rbl_weaver.sites);
    for (int native = 0; native < RBL_NATIVES; native++) rbl_map_free(&rbl_weaver.busy[native]);
    rbl_strangers_carry_over(old);
}
