/* Finds who held the Mutex or Monitor that threads waited for, and what it was doing meanwhile. */
#ifndef RBL_ANALYSIS_LOCK_HOLDERS_H
#define RBL_ANALYSIS_LOCK_HOLDERS_H

#include "analysis/time_breakdown.h"

typedef struct {
    const rbl_thread *thread; /* that held it longest; NULL if no holder was recorded. A filter may have hidden it */
    size_t threads;           /* how many held it */
    int64_t time, known;      /* of the wait: with that holder, and with any */
    rbl_frame_id frame;       /* the holders' heaviest line in the app, or without an app anywhere; 0 if unknown */
    rbl_function_id callee;   /* the innermost method under most of that line's time, unless it is the line's own */
    const rbl_sample *sample; /* a holder's sample at that line, with the heaviest route or job */
} rbl_lock_holder;

/* Whether one thread held the lock for most of the wait. If so, `frame`, `callee` and `sample` describe `thread` alone,
 * and otherwise all the holders. */
static inline bool rbl_lock_holder_is_sole(const rbl_lock_holder *holder) {
    return holder->time > holder->known / 2;
}

/* Says whether one of the profile's samples is part of the wait in question. */
typedef bool rbl_wait_test(const void *context, const rbl_sample *sample);

/* For the lock waits of `waiter`, or of RBL_EVERY_THREAD, that pass `test`. False when memory runs out. */
bool rbl_lock_holder_find(const rbl_time_breakdown *breakdown, uint32_t waiter, rbl_wait_test *test,
                          const void *context, rbl_lock_holder *out);

#endif
