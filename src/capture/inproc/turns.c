#include "capture/inproc/turns.h"

enum { TURNS = 1024 };

typedef struct {
    _Atomic int64_t start, end; /* the end is set when the next turn begins */
    _Atomic uint32_t holder;
} turn;

static struct {
    turn ring[TURNS];
    _Atomic uint64_t count;
    _Atomic(rbl_inproc_thread *) latest;
} turns;

#define READ(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define WRITE(field, value) atomic_store_explicit(&(field), (value), memory_order_relaxed)

static bool is_counted(const rbl_inproc_thread *thread) {
    return thread && thread->ractor == 1 && rbl_turns_are_counted();
}

void rbl_turns_reset(void) {
    turns.count = 0;
}

/* The end of the latest turn, or `now` if its holder has not said that it is over. */
static int64_t latest_end(const turn *it, int64_t now) {
    const rbl_inproc_thread *holder = READ(turns.latest);
    int64_t released = READ(holder->waits.released);
    return READ(holder->standing) != RBL_HOLDING && released >= READ(it->start) ? rbl_min(released, now) : now;
}

void rbl_turns_begin(rbl_inproc_thread *thread, int64_t now) {
    if (!is_counted(thread)) return;
    uint64_t count = READ(turns.count);
    turn *last = &turns.ring[(count - 1) % TURNS];
    if (count) WRITE(last->end, latest_end(last, now));
    turn *next = &turns.ring[count % TURNS];
    WRITE(next->start, now);
    WRITE(next->end, 0);
    WRITE(next->holder, thread->id);
    WRITE(turns.latest, thread);
    atomic_store_explicit(&turns.count, count + 1, memory_order_release);
}

static void add(rbl_waits *waits, uint32_t holder, int64_t time) {
    size_t at = 0;
    while (at < waits->count && waits->holders[at] != holder) at++;
    if (at == RBL_MAX_HOLDERS || !holder) {
        waits->others += time;
        return;
    }
    if (at == waits->count) {
        waits->holders[waits->count++] = holder;
        waits->times[at] = 0;
    }
    waits->times[at] += time;
}

void rbl_turns_charge(rbl_inproc_thread *thread, int64_t until) {
    rbl_waits *waits = &thread->waits;
    if (!is_counted(thread) || READ(thread->standing) != RBL_WANTING || until <= waits->charged) return;
    int64_t from = waits->charged;
    waits->charged = until;
    uint64_t count = atomic_load_explicit(&turns.count, memory_order_acquire);
    for (uint64_t at = count; at-- > 0 && until > from;) {
        const turn *it = &turns.ring[at % TURNS];
        int64_t start = READ(it->start);
        int64_t end = READ(it->end);
        uint32_t holder = READ(it->holder);
        if (READ(turns.count) - at >= TURNS) {
            add(waits, 0, until - from);
            return;
        }
        int64_t time = rbl_min(end ? end : latest_end(it, until), until) - rbl_max(start, from);
        if (time > 0 && holder != thread->id) add(waits, holder, time);
        until = rbl_min(until, start);
    }
}

void rbl_turns_report(rbl_inproc_thread *thread) {
    rbl_waits *waits = &thread->waits;
    for (rbl_recording *it = rbl_engine.recordings; it; it = it->next) {
        for (size_t i = 0; it->running && i < waits->count; i++) {
            rbl_recorder_wait(it->recorder, thread->slot, waits->holders[i], waits->times[i]);
        }
        if (it->running && waits->others) rbl_recorder_wait(it->recorder, thread->slot, 0, waits->others);
    }
    waits->count = 0;
    waits->others = 0;
}
