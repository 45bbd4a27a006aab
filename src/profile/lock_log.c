#include "profile/lock_log.h"

#include "base/stable_sort.h"

static int by_holder(const void *left, const void *right) {
    const rbl_lock_wait *a = left;
    const rbl_lock_wait *b = right;
    return a->holder != b->holder ? rbl_compare_signed(a->holder, b->holder) : rbl_compare_signed(a->start, b->start);
}

static int by_waiter(const void *left, const void *right) {
    const rbl_lock_wait *a = left;
    const rbl_lock_wait *b = right;
    return a->waiter != b->waiter ? rbl_compare_signed(a->waiter, b->waiter) : rbl_compare_signed(a->start, b->start);
}

/* Both the waits and the samples are in the order of the holder, then of time, so each sample is passed once. */
static bool copy_holds(rbl_profile *profile) {
    rbl_lock_log *log = &profile->locks;
    rbl_sample_cursor cursor = {0};
    const rbl_sample *sample = NULL;
    for (size_t i = 0; i < log->waits.len; i++) {
        const rbl_lock_wait *wait = &log->waits.items[i];
        if (i == 0 || wait[-1].holder != wait->holder) {
            cursor = rbl_timeline_cursor(profile, wait->holder);
            sample = rbl_next_sample(&cursor);
        }
        for (; sample && sample->start <= wait->start + wait->length; sample = rbl_next_sample(&cursor)) {
            if (sample->start + sample->length >= wait->start && !RBL_VEC_PUSH(&log->holds, *sample)) return false;
        }
    }
    return true;
}

bool rbl_lock_log_finish(rbl_profile *profile) {
    rbl_lock_log *log = &profile->locks;
    if (!log->waits.len) return true;
    for (uint32_t i = 0; i < profile->threads.len; i++) profile->threads.items[i].unfiltered = i;
    for (size_t i = 0; i < log->waits.len; i++) log->waits.items[i].start -= profile->epoch;
    rbl_stable_sort(log->waits.items, log->waits.len, sizeof(rbl_lock_wait), by_holder);
    if (!copy_holds(profile) || !RBL_VEC_EXTEND(&log->threads, profile->threads.len)) return false;
    memcpy(log->threads.items, profile->threads.items, profile->threads.len * sizeof(rbl_thread));
    rbl_stable_sort(log->waits.items, log->waits.len, sizeof(rbl_lock_wait), by_waiter);
    return true;
}

static size_t first_wait_of(const rbl_lock_log *log, size_t waiter) {
    size_t low = 0;
    for (size_t high = log->waits.len; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (log->waits.items[middle].waiter < waiter) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

rbl_lock_waits rbl_lock_waits_of(const rbl_profile *profile, const rbl_thread *thread) {
    const rbl_lock_log *log = &profile->locks;
    if (!log->waits.len) return (rbl_lock_waits){0};
    size_t first = first_wait_of(log, thread->unfiltered);
    return (rbl_lock_waits){log->waits.items + first, first_wait_of(log, (size_t)thread->unfiltered + 1) - first};
}

static size_t first_hold_after(const rbl_lock_log *log, size_t holder, int64_t time) {
    size_t low = 0;
    for (size_t high = log->holds.len; low < high;) {
        size_t middle = low + (high - low) / 2;
        const rbl_sample *hold = &log->holds.items[middle];
        if (hold->thread < holder || (hold->thread == holder && hold->start + hold->length <= time)) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

rbl_samples rbl_lock_holds_from(const rbl_lock_log *log, uint32_t holder, int64_t time) {
    if (!log->holds.len) return (rbl_samples){0};
    size_t first = first_hold_after(log, holder, time);
    size_t end = first_hold_after(log, (size_t)holder + 1, INT64_MIN);
    return (rbl_samples){log->holds.items + first, end > first ? end - first : 0};
}
