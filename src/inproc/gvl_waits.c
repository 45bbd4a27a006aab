#include "inproc/gvl_waits.h"

/* A wait is charged exactly to its last EXACT_HOLDS holds, and by sampling to earlier ones, so its cost does not grow
 * with the queue. */
enum { HOLDS = 2048, EXACT_HOLDS = 16, SAMPLED_PARTS = 4 };

/* When a thread waited for many holders, those with less time than this are summed as "others". */
#define BRIEF_HOLD (200 * RBL_US)

typedef struct {
    _Atomic int64_t start, end; /* `end` is set when the next hold begins */
    _Atomic uint32_t holder;
} hold;

static struct {
    hold ring[HOLDS];
    _Atomic uint64_t count;
    _Atomic(rbl_inproc_thread *) latest;
} holds;

#define READ(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define WRITE(field, value) atomic_store_explicit(&(field), (value), memory_order_relaxed)

static bool is_counted(const rbl_inproc_thread *thread) {
    return thread && thread->ractor == 1 && rbl_gvl_waits_are_counted();
}

void rbl_gvl_waits_reset(void) {
    holds.count = 0;
}

/* The end of the latest hold, or `now` if its holder has not released the GVL. */
static int64_t latest_end(const hold *entry, int64_t now) {
    const rbl_inproc_thread *holder = READ(holds.latest);
    int64_t released = READ(holder->waits.released);
    return READ(holder->gvl_state) != RBL_GVL_HELD && released >= READ(entry->start) ? rbl_min(released, now) : now;
}

void rbl_gvl_waits_begin_hold(rbl_inproc_thread *thread, int64_t now) {
    if (!is_counted(thread)) return;
    uint64_t count = READ(holds.count);
    hold *last = &holds.ring[(count - 1) % HOLDS];
    if (count) WRITE(last->end, latest_end(last, now));
    hold *next = &holds.ring[count % HOLDS];
    WRITE(next->start, now);
    WRITE(next->end, 0);
    WRITE(next->holder, thread->id);
    WRITE(holds.latest, thread);
    atomic_store_explicit(&holds.count, count + 1, memory_order_release);
}

static void add(rbl_gvl_wait_totals *waits, uint32_t holder, int64_t time) {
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

/* The index of the hold that contains `time`, among those before `end` that are still in the ring. */
static uint64_t hold_at(int64_t time, uint64_t end) {
    uint64_t low = end > HOLDS / 2 ? end - HOLDS / 2 : 0;
    while (end - low > 1) {
        uint64_t middle = low + (end - low) / 2;
        *(READ(holds.ring[middle % HOLDS].start) <= time ? &low : &end) = middle;
    }
    return low;
}

/* Divides the time into parts, and charges each to the GVL's holder at a random moment in it, which is unbiased. */
static void charge_by_sampling(rbl_inproc_thread *thread, int64_t from, int64_t until, uint64_t end) {
    int64_t part = (until - from) / SAMPLED_PARTS;
    for (int64_t i = 0; part > 0 && i < SAMPLED_PARTS; i++) {
        int64_t time = from + i * part + (int64_t)(rbl_mix(rbl_mix((uint64_t)(until + i))) % (uint64_t)part);
        uint64_t at = hold_at(time, end);
        const hold *entry = &holds.ring[at % HOLDS];
        uint32_t holder = READ(entry->holder);
        if (time < READ(entry->start) || READ(holds.count) - at >= HOLDS) {
            add(&thread->waits, 0, part);
        } else if (time < READ(entry->end) && holder != thread->id) {
            add(&thread->waits, holder, part);
        }
    }
}

void rbl_gvl_waits_charge(rbl_inproc_thread *thread, int64_t until) {
    rbl_gvl_wait_totals *waits = &thread->waits;
    if (!is_counted(thread) || READ(thread->gvl_state) != RBL_GVL_WAITING || until <= waits->charged) return;
    int64_t from = waits->charged;
    if (!waits->count && !waits->others) waits->first = from;
    waits->charged = waits->last = until;
    uint64_t count = atomic_load_explicit(&holds.count, memory_order_acquire);
    for (uint64_t at = count; at-- > 0 && until > from;) {
        if (count - at > EXACT_HOLDS) {
            charge_by_sampling(thread, from, until, at + 1);
            return;
        }
        const hold *entry = &holds.ring[at % HOLDS];
        int64_t start = READ(entry->start);
        int64_t end = READ(entry->end);
        uint32_t holder = READ(entry->holder);
        int64_t time = rbl_min(end ? end : latest_end(entry, until), until) - rbl_max(start, from);
        if (time > 0 && holder != thread->id) add(waits, holder, time);
        until = rbl_min(until, start);
    }
}

static void report(const rbl_inproc_thread *thread, uint32_t holder, int64_t time) {
    rbl_gvl_wait wait = {thread->waits.first, thread->waits.last, time, holder};
    for (rbl_recording *recording = rbl_engine.recordings; recording; recording = recording->next) {
        if (recording->running) rbl_recorder_wait(recording->recorder, thread->slot, wait);
    }
}

void rbl_gvl_waits_report(rbl_inproc_thread *thread) {
    rbl_gvl_wait_totals *waits = &thread->waits;
    for (size_t i = waits->count; i-- > 0 && waits->count > EXACT_HOLDS / 2;) {
        if (waits->times[i] >= BRIEF_HOLD) continue;
        waits->others += waits->times[i];
        waits->times[i] = waits->times[--waits->count];
        waits->holders[i] = waits->holders[waits->count];
    }
    for (size_t i = 0; i < waits->count; i++) report(thread, waits->holders[i], waits->times[i]);
    if (waits->others) report(thread, 0, waits->others);
    waits->count = 0;
    waits->others = 0;
}
