#include "inproc/gvl_poll.h"

#include "base/fault_guard.h"
#include "inproc/cpu_time.h"
#include "inproc/lock_waits.h"
#include "inproc/stack_capture.h"
#include "inproc/thread_discovery.h"
#include "inproc/time_accounting.h"
#include "inproc/timer_signals.h"

/* Each poll reads the GVL's holder, up to MAX_WATCHED threads that changed recently, and TURNS_PER_TICK more in
 * rotation. So a tick's work is bounded for any number of threads. */
enum { MAX_WATCHED = 16, TURNS_PER_TICK = 16, RECENT_TICKS = 20, MAX_RACTORS = 256 };

/* A recount reads every thread, so recounts are at least one tick apart for each THREADS_PER_RECOUNT_TICK threads. */
enum { THREADS_PER_RECOUNT_TICK = 32, RECOUNT_TICKS = 64 };

static struct {
    RBL_VEC(rbl_inproc_thread *) threads;
    rbl_inproc_thread *watched[MAX_WATCHED + MAX_RACTORS];
    size_t watched_count, next_turn;
    rbl_addresses addresses;
    rbl_addr ractors[MAX_RACTORS];
    size_t ractor_count;
    uint64_t count, recounts, recounted; /* polls so far; recounts so far; the poll of the last recount */
    _Atomic int64_t last_tick;
    uint32_t gc_epoch;
    rbl_addr newest;    /* the sum of the addresses of each Ractor's last thread, which a new thread changes */
    bool needs_recount; /* a thread may have died */
} poll;

static bool list_ractors(void *newest) {
    const rbl_vm *vm = &rbl_engine.vm;
    rbl_vm_list ractors = rbl_vm_ractors(vm);
    poll.ractor_count = 0;
    for (rbl_addr ractor_addr = 0; poll.ractor_count < MAX_RACTORS && (ractor_addr = rbl_vm_list_next(vm, &ractors));) {
        poll.ractors[poll.ractor_count++] = ractor_addr;
        *(rbl_addr *)newest += rbl_vm_word(vm, ractor_addr, vm->layout->ractor_threads + RBL_WORD);
    }
    return !ractors.torn;
}

static bool is_in_vm(void *argument) {
    const rbl_inproc_thread *thread = argument;
    const rbl_vm *vm = &rbl_engine.vm;
    return rbl_vm_word(vm, thread->address, vm->layout->th_self) == thread->object &&
           rbl_vm_thread_is_listed(vm, thread->address);
}

/* A GC may have freed a thread that died since it was last seen. */
static bool is_intact(rbl_inproc_thread *thread) {
    if (thread->polled.gc_epoch != rbl_engine.gc_epoch && !rbl_guarded(is_in_vm, thread)) return false;
    thread->polled.gc_epoch = rbl_engine.gc_epoch;
    return true;
}

/* The record of a thread that is in one of the VM's lists now. NULL if a dead thread's record still has the same Thread
 * object. */
static rbl_inproc_thread *record_of(rbl_addr address) {
    rbl_inproc_thread *thread = rbl_discover_thread(address, poll.last_tick);
    if (!thread || thread->address != address) return poll.needs_recount = true, NULL;
    thread->polled.gc_epoch = rbl_engine.gc_epoch;
    if (thread->polled.known) return thread;
    thread->polled.changed = poll.count;
    thread->polled.known = RBL_VEC_PUSH(&poll.threads, thread);
    return thread->polled.known ? thread : NULL;
}

static bool is_listed(void *address) {
    return rbl_vm_thread_is_listed(&rbl_engine.vm, *(rbl_addr *)address);
}

/* A new thread queues for the GVL before it is in the VM's list, and a dying one holds the GVL after it has left the
 * list. Neither may be added then. */
static rbl_inproc_thread *record_if_listed(rbl_addr address) {
    return address && rbl_guarded(is_listed, &address) ? record_of(address) : NULL;
}

/* A thread makes its own record when it allocates or sets labels, and may end before a poll has seen it. */
static void adopt_records(void) {
    for (rbl_inproc_thread *thread = rbl_threads_first(); thread; thread = thread->next) {
        if (thread->live && !thread->polled.known) thread->polled.known = RBL_VEC_PUSH(&poll.threads, thread);
    }
}

static bool recount(void) {
    adopt_records();
    if (!rbl_discover_addresses(&poll.addresses)) return false;
    poll.recounts++;
    poll.needs_recount = false;
    for (size_t i = 0; i < poll.addresses.len; i++) {
        rbl_inproc_thread *thread = record_of(poll.addresses.items[i]);
        if (thread) thread->polled.listed = poll.recounts;
    }
    for (size_t i = poll.watched_count; i-- > 0;) {
        if (poll.watched[i]->polled.listed != poll.recounts) poll.watched[i] = poll.watched[--poll.watched_count];
    }
    size_t kept = 0;
    for (size_t i = 0; i < poll.threads.len; i++) {
        rbl_inproc_thread *thread = poll.threads.items[i];
        int64_t ended = thread->polled.ended ? thread->polled.ended : poll.last_tick;
        if (thread->polled.listed == poll.recounts) {
            poll.threads.items[kept++] = thread;
        } else {
            rbl_thread_finish(thread, ended, thread->polled.gc_epoch == rbl_engine.gc_epoch);
        }
    }
    poll.threads.len = kept;
    poll.gc_epoch = rbl_engine.gc_epoch;
    poll.recounted = poll.count;
    return true;
}

typedef struct {
    rbl_addr ractor_addr, holder;
    rbl_addr waiters[MAX_WATCHED]; /* the newest */
    size_t waiter_count;
} gvl_snapshot;

static bool read_ractor(void *argument) {
    gvl_snapshot *gvl = argument;
    const rbl_vm *vm = &rbl_engine.vm;
    gvl->holder = rbl_vm_ractor_holder(vm, gvl->ractor_addr);
    rbl_vm_list waiters = rbl_vm_ractor_waiters(vm, gvl->ractor_addr);
    waiters.backward = true;
    for (rbl_addr waiter = 0; gvl->waiter_count < MAX_WATCHED && (waiter = rbl_vm_list_next(vm, &waiters));)
        gvl->waiters[gvl->waiter_count++] = waiter;
    return true;
}

static bool is_queued(void *argument) {
    const rbl_inproc_thread *thread = argument;
    return rbl_vm_thread_is_queued(&rbl_engine.vm, thread->address);
}

static bool is_runnable(void *thread) {
    return rbl_vm_thread_is_runnable(&rbl_engine.vm, ((rbl_inproc_thread *)thread)->address);
}

/* Emits the thread's time up to the previous tick, in its previous state. */
static void emit_past(rbl_inproc_thread *thread) {
    if (thread->gvl_state != RBL_GVL_HELD) {
        rbl_account_add(thread, (rbl_activity)thread->gvl_state, poll.last_tick);
        rbl_account_emit(thread, thread->stack_sent ? RBL_LOSS_NONE : RBL_LOSS_UNSEEN);
    } else if (thread->pending_count) {
        rbl_account_emit(thread, thread->peek.taken ? rbl_capture_peeked_stack(thread, NULL) : RBL_LOSS_UNSEEN);
    }
    thread->stack_sent = false;
}

/* CPU time since the previous tick counts as time with the GVL, unless the thread is now on a CPU without it. The
 * earlier time is emitted only after that is decided, because emitting reads the CPU clock. */
static void observe_change(rbl_inproc_thread *thread, rbl_gvl_state gvl_state, int64_t tick) {
    rbl_gvl_state before = (rbl_gvl_state)thread->gvl_state;
    bool native = gvl_state == RBL_GVL_RELEASED && rbl_cpu_time_may_be_advancing(thread);
    rbl_account_set_state(thread, native ? RBL_GVL_RELEASED : RBL_GVL_HELD, poll.last_tick);
    rbl_account_set_state(thread, before, tick);
    emit_past(thread);
    thread->gvl_state = (uint8_t)gvl_state;
    if (gvl_state == RBL_GVL_HELD) return;

    if (gvl_state == RBL_GVL_RELEASED) rbl_lock_waits_notice(thread);
    rbl_cpu_time_read(thread);
    int64_t length = gvl_state == RBL_GVL_RELEASED && rbl_engine.wants_cpu ? tick - rbl_account_end(thread) : 0;
    rbl_cpu_time_begin_wait(&thread->cpu_time, native, length, rbl_engine.interval);
    rbl_loss_reason loss = rbl_capture_stack(thread, NULL);
    thread->stack_sent = loss == RBL_LOSS_NONE;
    /* After a late poll, the thread may have changed at any time since the last. */
    if (tick - poll.last_tick > rbl_tolerated_delay(rbl_engine.interval))
        rbl_account_add_tick(thread, (rbl_activity)gvl_state, tick, false);
    rbl_account_add(thread, (rbl_activity)gvl_state, tick);
    rbl_account_emit(thread, loss);
}

static void observe(rbl_inproc_thread *thread, const gvl_snapshot *ractor_addr, bool queued, int64_t tick) {
    if (!thread || thread->ractor_addr != ractor_addr->ractor_addr || thread->polled.observed == poll.count) return;
    bool holder = thread->address == ractor_addr->holder;
    bool intact = holder || is_intact(thread);
    uint64_t signature = holder || !intact ? 0 : rbl_capture_signature(thread);
    bool ended = !holder && !signature;
    bool located = thread->target && !thread->polled.ended; /* a new thread may reuse a dead one's addresses */
    thread->polled.observed = poll.count;
    if (!ended || !thread->polled.ended) thread->polled.ended = ended ? poll.last_tick : 0;
    poll.needs_recount |= ended;
    if (!intact || (ended && thread->target) || !rbl_thread_lock(thread)) return;
    if (!located && !ended) rbl_discover_native_thread(thread);

    rbl_gvl_state gvl_state = RBL_GVL_HELD;
    if (!holder) gvl_state = queued || rbl_guarded(is_runnable, thread) ? RBL_GVL_WAITING : RBL_GVL_RELEASED;
    if (gvl_state != thread->gvl_state || signature != thread->polled.signature || (!holder && !thread->stack_sent)) {
        observe_change(thread, gvl_state, tick);
        thread->polled.changed = poll.count;
        thread->polled.signature = signature;
    }
    rbl_thread_unlock(thread);
    if (holder) rbl_threads_note_running(thread);
    size_t room = holder ? RBL_COUNT(poll.watched) : MAX_WATCHED;
    if (thread->polled.watched || thread->polled.changed != poll.count || poll.watched_count >= room) return;
    thread->polled.watched = true;
    poll.watched[poll.watched_count++] = thread;
}

static bool is_among_waiters(const rbl_inproc_thread *thread, const gvl_snapshot *ractor_addr) {
    for (size_t i = 0; i < ractor_addr->waiter_count; i++) {
        if (ractor_addr->waiters[i] == thread->address) return true;
    }
    return ractor_addr->waiter_count == MAX_WATCHED && rbl_guarded(is_queued, (void *)thread);
}

/* While we hold the GVL's own mutex no thread can acquire or release the GVL. So the other threads' stacks cannot
 * change, and the holder gets its signal before it can begin a blocking call. */
static void poll_ractor(rbl_addr ractor_addr, int64_t tick, bool signal) {
    pthread_mutex_t *mutex = rbl_pointer(ractor_addr + (rbl_addr)rbl_engine.vm.layout->ractor_lock);
    gvl_snapshot found = {.ractor_addr = ractor_addr};
    pthread_mutex_lock(mutex);
    rbl_guarded(read_ractor, &found);
    rbl_inproc_thread *holder = record_if_listed(found.holder);
    observe(holder, &found, false, tick);
    for (size_t i = 0; i < poll.watched_count; i++)
        observe(poll.watched[i], &found, is_among_waiters(poll.watched[i], &found), tick);
    for (size_t i = 0; i < found.waiter_count && poll.watched_count < MAX_WATCHED; i++)
        observe(record_if_listed(found.waiters[i]), &found, true, tick);
    for (size_t i = 0; i < TURNS_PER_TICK && i < poll.threads.len; i++) {
        rbl_inproc_thread *thread = poll.threads.items[(poll.next_turn + i) % poll.threads.len];
        observe(thread, &found, is_among_waiters(thread, &found), tick);
    }
    if (holder && holder->target && signal) rbl_signals_send(holder->target, true);
    pthread_mutex_unlock(mutex);
}

/* When the watch list is over half full, only threads that hold the GVL or wait for it stay in it. */
static void unwatch_still_threads(void) {
    bool crowded = poll.watched_count > MAX_WATCHED / 2;
    for (size_t i = poll.watched_count; i-- > 0;) {
        rbl_inproc_thread *thread = poll.watched[i];
        bool recent = poll.count - thread->polled.changed < RECENT_TICKS;
        bool stays =
            thread->gvl_state == RBL_GVL_HELD ||
            (poll.watched_count <= MAX_WATCHED && (thread->gvl_state == RBL_GVL_WAITING || (recent && !crowded)));
        if (stays && !thread->polled.ended) continue;
        thread->polled.watched = false;
        poll.watched[i] = poll.watched[--poll.watched_count];
    }
}

int64_t rbl_poll_last_tick(void) {
    return poll.last_tick;
}

int64_t rbl_poll_recount(void) {
    if (!poll.last_tick) poll.last_tick = rbl_engine.grid;
    recount();
    return poll.last_tick;
}

void rbl_poll(int64_t tick, bool signal) {
    if (!poll.last_tick) rbl_poll_recount();
    if (tick <= poll.last_tick) return;
    poll.count++;
    rbl_addr newest = 0;
    if (!rbl_guarded(list_ractors, &newest)) return;
    poll.needs_recount |= poll.newest != newest || poll.gc_epoch != rbl_engine.gc_epoch;
    poll.newest = newest;
    uint64_t waited = poll.count - poll.recounted;
    if ((poll.needs_recount || waited >= RECOUNT_TICKS) && waited > poll.threads.len / THREADS_PER_RECOUNT_TICK)
        recount();
    for (size_t i = 0; i < poll.ractor_count; i++) poll_ractor(poll.ractors[i], tick, signal);
    unwatch_still_threads();
    poll.next_turn += TURNS_PER_TICK;
    poll.last_tick = tick;
}

void rbl_poll_reset(bool abandon) {
    if (!abandon) {
        RBL_VEC_FREE(&poll.threads);
        RBL_VEC_FREE(&poll.addresses);
    }
    memset(&poll, 0, sizeof poll);
}
