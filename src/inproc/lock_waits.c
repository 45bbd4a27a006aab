#include "inproc/lock_waits.h"

#include "base/fault_guard.h"
#include "inproc/stack_capture.h"
#include "vm/ruby_locks.h"

/* With more waiters than this, they are looked at less often than at every tick. */
enum { WAITERS_PER_TICK = 64 };

/* A thread whose lock is free at this many consecutive checks is in Mutex#sleep, and is watched no longer. */
enum { FREE_LOOKS = 64 };

static struct {
    _Atomic(rbl_inproc_thread *) first;
    int64_t due; /* under `drain` */
} waiters;

typedef struct {
    const rbl_inproc_thread *thread;
    rbl_vm_lock lock;
    uintptr_t holder_object;
} lock_read;

static bool read_lock(void *argument) {
    lock_read *state = argument;
    const rbl_vm *vm = &rbl_engine.vm;
    if (rbl_heap_is_moving()) return false;
    state->lock = rbl_vm_lock_of(vm, state->thread->address);
    state->holder_object = rbl_vm_word(vm, state->lock.holder, vm->layout->th_self);
    return true;
}

/* Returns whether the list was empty. */
static bool watch(rbl_inproc_thread *thread) {
    if (atomic_exchange(&thread->in_lock_list, true)) return false;
    rbl_inproc_thread *first = waiters.first;
    do {
        thread->next_in_lock_list = first;
    } while (!atomic_compare_exchange_weak(&waiters.first, &first, thread));
    return !first;
}

/* A thread in Mutex#sleep has just released its lock, so the lock has no holder. */
void rbl_lock_waits_notice(rbl_inproc_thread *thread) {
    lock_read state = {.thread = thread};
    if (!thread->address || thread->in_lock_list || !rbl_guarded(read_lock, &state) || !state.lock.holder) return;
    if (watch(thread) && (rbl_engine.timers || rbl_engine.parked)) rbl_wakeup_notify_from_handler(&rbl_engine.wakeup);
}

void rbl_lock_waits_notice_all(void) {
    for (rbl_inproc_thread *thread = rbl_threads_first(); thread; thread = thread->next) {
        if (!thread->live || !rbl_thread_lock(thread)) continue;
        if (thread->gvl_state == RBL_GVL_RELEASED) rbl_lock_waits_notice(thread);
        rbl_thread_unlock(thread);
    }
}

/* The id of the thread that holds the lock, or 0. Sets `stays` if the thread may still be waiting. */
static uint32_t find_holder(rbl_inproc_thread *thread, bool *stays) {
    lock_read state = {.thread = thread};
    if (!rbl_thread_lock(thread)) return 0;
    bool asleep = thread->gvl_state == RBL_GVL_RELEASED && thread->address && !thread->polled.ended;
    bool read = asleep && rbl_guarded(read_lock, &state);
    rbl_thread_unlock(thread);
    const rbl_inproc_thread *holder = read && state.holder_object ? rbl_threads_find(state.holder_object) : NULL;
    uint32_t id = holder && holder->address == state.lock.holder ? holder->id : 0;
    /* A lock is free for a moment as it passes to another of its waiters. */
    thread->drained.free_looks = id ? 0 : thread->drained.free_looks + 1;
    *stays = asleep && (!read || state.lock.in_lock) && thread->drained.free_looks <= FREE_LOOKS;
    if (!*stays) thread->drained.free_looks = 0;
    return id;
}

static bool sample_waiter(rbl_inproc_thread *thread, int64_t now) {
    bool stays = false;
    uint32_t holder = find_holder(thread, &stays);
    /* As with stacks, what a tick finds stands for the interval before it. */
    if (holder != thread->drained.lock_holder) thread->drained.held_since = rbl_tick_before(now) - rbl_engine.interval;
    thread->drained.lock_holder = holder;
    for (rbl_recording *recording = rbl_engine.recordings; recording; recording = recording->next) {
        if (recording->running && thread->drained.announced)
            rbl_recorder_lock_holder(recording->recorder, thread->slot, holder, thread->drained.held_since);
    }
    return stays;
}

void rbl_lock_waits_sample(int64_t now) {
    int64_t count = 0;
    rbl_inproc_thread *thread = waiters.first ? atomic_exchange(&waiters.first, NULL) : NULL;
    for (rbl_inproc_thread *next = NULL; thread; thread = next, count++) {
        next = thread->next_in_lock_list;
        thread->in_lock_list = false;
        if (thread->live && sample_waiter(thread, now)) watch(thread);
    }
    waiters.due = rbl_tick_before(now) + rbl_engine.interval * (count / WAITERS_PER_TICK + 1);
}

/* While the worker is parked no thread runs, so no lock's holder changes. */
int64_t rbl_lock_waits_poll(int64_t now) {
    if (!waiters.first || rbl_engine.paused) return INT64_MAX;
    if (now >= waiters.due) rbl_lock_waits_sample(now);
    return waiters.first && !rbl_engine.parked ? waiters.due : INT64_MAX;
}

void rbl_lock_waits_forget(void) {
    memset(&waiters, 0, sizeof waiters);
}
