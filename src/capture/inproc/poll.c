#include "capture/inproc/poll.h"

#include "capture/guard.h"
#include "capture/inproc/census.h"
#include "capture/inproc/meter.h"
#include "capture/inproc/signals.h"
#include "capture/inproc/snapshot.h"
#include "capture/inproc/timeline.h"

/* Threads that have lately been still take turns, about this many at a tick. */
enum { TURNS_PER_TICK = 16, LONGEST_TURN = 64, RECENT_TICKS = 20, MAX_GROUPS = 256 };

typedef struct {
    rbl_addr address, group;
    uint64_t due; /* the poll at which it is next looked at */
    uint64_t changed, queued;
    uint64_t signature;
    rbl_inproc_thread *thread;
} entry;

typedef RBL_VEC(entry) entry_list;

static struct {
    entry_list entries, spare;
    rbl_addresses addresses;
    rbl_addr groups[MAX_GROUPS];
    size_t group_count;
    uint64_t count; /* of polls */
    int64_t last_tick;
    uint32_t gc_epoch;
    rbl_addr newest; /* a sum of each group's last thread: a birth changes it */
    bool doubt;      /* a thread may have died */
} poll;

static bool list_groups(void *newest) {
    const rbl_vm *vm = &rbl_engine.vm;
    rbl_vm_list groups = rbl_vm_groups(vm);
    poll.group_count = 0;
    for (rbl_addr group = 0; poll.group_count < MAX_GROUPS && (group = rbl_vm_list_next(vm, &groups));) {
        poll.groups[poll.group_count++] = group;
        *(rbl_addr *)newest += rbl_vm_word(vm, group, vm->layout->group_threads + RBL_WORD);
    }
    return !groups.torn;
}

static bool is_same_thread(void *argument) {
    const rbl_inproc_thread *thread = argument;
    return rbl_vm_word(&rbl_engine.vm, thread->address, rbl_engine.vm.layout->th_self) == thread->object;
}

/* Threads keep their order, so the search goes on from the last one that was found. */
static entry *take_entry(rbl_addr address, size_t *from, bool after_gc) {
    for (size_t step = 0; step < poll.entries.len; step++) {
        size_t at = (*from + step) % poll.entries.len;
        entry *it = &poll.entries.items[at];
        if (it->address != address || (after_gc && !rbl_guarded(is_same_thread, it->thread))) continue;
        *from = at + 1;
        it->address = 0;
        return it;
    }
    return NULL;
}

static bool recount(void) {
    bool after_gc = poll.gc_epoch != rbl_engine.gc_epoch;
    if (!rbl_census_list(&poll.addresses) || !RBL_VEC_RESERVE(&poll.spare, poll.addresses.len)) return false;
    poll.spare.len = 0;
    for (size_t i = 0, from = 0; i < poll.addresses.len; i++) {
        entry *known = take_entry(poll.addresses.items[i], &from, after_gc);
        entry *it = &poll.spare.items[poll.spare.len++];
        *it = known ? *known : (entry){.changed = poll.count};
        it->address = poll.addresses.items[i];
    }
    for (size_t i = 0; i < poll.entries.len; i++) {
        if (poll.entries.items[i].address) rbl_census_bury(poll.entries.items[i].thread, poll.last_tick, !after_gc);
    }
    poll.entries.len = 0;
    entry_list fresh = poll.spare;
    poll.spare = poll.entries;
    poll.entries.items = fresh.items;
    poll.entries.cap = fresh.cap;
    for (entry *it = fresh.items; it < fresh.items + fresh.len; it++) {
        if (!it->thread) it->thread = rbl_census_admit(it->address, poll.last_tick);
        if (!it->thread) continue;
        it->group = it->thread->group;
        poll.entries.items[poll.entries.len++] = *it;
    }
    poll.gc_epoch = rbl_engine.gc_epoch;
    return true;
}

typedef struct {
    rbl_addr group, holder;
} reading;

static bool read_group(void *argument) {
    reading *it = argument;
    const rbl_vm *vm = &rbl_engine.vm;
    it->holder = rbl_vm_group_holder(vm, it->group);
    rbl_vm_list waiters = rbl_vm_group_waiters(vm, it->group);
    for (rbl_addr waiter = 0; (waiter = rbl_vm_list_next(vm, &waiters));) {
        for (entry *other = poll.entries.items; other < poll.entries.items + poll.entries.len; other++) {
            if (other->address == waiter) other->queued = other->due = poll.count;
        }
    }
    return true;
}

static bool is_runnable(void *thread) {
    return rbl_vm_thread_is_runnable(&rbl_engine.vm, ((rbl_inproc_thread *)thread)->address);
}

/* Pays for what the thread was doing up to the tick before. */
static void close_past(rbl_inproc_thread *thread) {
    if (thread->standing != RBL_HOLDING) {
        rbl_timeline_owe(thread, (rbl_doing)thread->standing, poll.last_tick);
        rbl_timeline_pay(thread, thread->stack_sent ? RBL_LOSS_NONE : RBL_LOSS_UNSEEN);
    } else if (thread->owed_count) {
        rbl_timeline_pay(thread, thread->peek.taken ? rbl_snapshot_send_peeked(thread) : RBL_LOSS_UNSEEN);
    }
    thread->stack_sent = false;
}

/* The CPU that a thread used since the tick before is taken to have been used with the GVL, unless the thread is on a
 * CPU now without it. The past is paid only after that, so that its meter is not read too soon. */
static void observe_change(rbl_inproc_thread *thread, rbl_standing standing, int64_t tick) {
    rbl_standing before = (rbl_standing)thread->standing;
    bool native = standing == RBL_AWAY && rbl_meter_is_turning(thread);
    rbl_timeline_change(thread, native ? RBL_AWAY : RBL_HOLDING, poll.last_tick);
    rbl_timeline_change(thread, before, tick);
    close_past(thread);
    thread->standing = (uint8_t)standing;
    if (standing == RBL_HOLDING) return;

    rbl_meter_read(thread);
    thread->meter.wall[RBL_AWAY] = thread->meter.cpu[RBL_AWAY] = 0;
    thread->meter.share[RBL_AWAY] = native;
    rbl_loss_reason loss = rbl_snapshot_send(thread, NULL);
    thread->stack_sent = loss == RBL_LOSS_NONE;
    rbl_timeline_owe(thread, (rbl_doing)standing, tick);
    rbl_timeline_pay(thread, loss);
}

static void observe(entry *it, bool holder, int64_t tick) {
    rbl_inproc_thread *thread = it->thread;
    if (!rbl_thread_lock(thread)) return;
    uint64_t signature = holder ? 0 : rbl_snapshot_signature(thread);
    if (!thread->target && (holder || signature)) rbl_census_locate(thread);
    if (!holder && !signature) poll.doubt = true;

    rbl_standing standing = RBL_HOLDING;
    if (!holder) standing = it->queued == poll.count || rbl_guarded(is_runnable, thread) ? RBL_WANTING : RBL_AWAY;
    if (standing != thread->standing || signature != it->signature || (!holder && !thread->stack_sent)) {
        observe_change(thread, standing, tick);
        it->changed = poll.count;
        it->signature = signature;
    }
    rbl_thread_unlock(thread);
    bool recent = holder || poll.count - it->changed < RECENT_TICKS;
    uint64_t turn = recent ? 1 : (uint64_t)rbl_clamp((int64_t)poll.entries.len / TURNS_PER_TICK, 1, LONGEST_TURN);
    it->due = poll.count + turn - (poll.count + thread->slot) % turn;
}

/* While we hold the GVL's own mutex no thread can take the GVL or let it go. So the stacks of the others stand still,
 * and the holder has its signal before it can begin a blocking call. */
static void poll_group(rbl_addr group, int64_t tick, bool signal) {
    pthread_mutex_t *mutex = rbl_pointer(group + (rbl_addr)rbl_engine.vm.layout->group_lock);
    reading found = {.group = group};
    rbl_target *running = NULL;
    pthread_mutex_lock(mutex);
    rbl_guarded(read_group, &found);
    for (entry *it = poll.entries.items; it < poll.entries.items + poll.entries.len; it++) {
        bool holder = it->address == found.holder;
        if (it->group != group || (!holder && it->due > poll.count)) continue;
        observe(it, holder, tick);
        if (holder) running = it->thread->target;
    }
    if (running && signal) rbl_signals_send(running, true);
    pthread_mutex_unlock(mutex);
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
    if (!rbl_guarded(list_groups, &newest)) return;
    bool current = poll.gc_epoch == rbl_engine.gc_epoch && poll.newest == newest && poll.count % LONGEST_TURN != 0;
    if ((!current || poll.doubt) && !recount()) return;
    poll.newest = newest;
    poll.doubt = false;
    for (size_t i = 0; i < poll.group_count; i++) poll_group(poll.groups[i], tick, signal);
    poll.last_tick = tick;
}

void rbl_poll_reset(bool abandon) {
    if (!abandon) {
        RBL_VEC_FREE(&poll.entries);
        RBL_VEC_FREE(&poll.spare);
        RBL_VEC_FREE(&poll.addresses);
    }
    memset(&poll, 0, sizeof poll);
}
