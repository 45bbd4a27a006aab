/* Accounts for all of a thread's time. At each tick, time is added as pending under the thread's activity. It is
 * emitted as slices once its stack has been sent or is known to be lost: for a sleeping thread when it wakes, and for a
 * running one at its next safe point. The caller holds the thread's lock. Signal-safe. */
#ifndef RBL_INPROC_TIME_ACCOUNTING_H
#define RBL_INPROC_TIME_ACCOUNTING_H

#include "inproc/thread_registry.h"

/* The end of the thread's emitted and pending time. */
static inline int64_t rbl_account_end(const rbl_inproc_thread *thread) {
    return thread->pending_count ? thread->pending[thread->pending_count - 1].until : thread->accounted;
}

/* Counts the time up to `now` under the thread's current GVL state, and then sets the new one. */
void rbl_account_set_state(rbl_inproc_thread *thread, rbl_gvl_state gvl_state, int64_t now);

/* Adds the time up to `until` as pending, if that is later than rbl_account_end. */
void rbl_account_add(rbl_inproc_thread *thread, rbl_activity activity, int64_t until);

/* Adds a running thread's time up to `tick`. Ticks that it skipped count as lost, and a long gap goes to `(lost)`
 * unless `unchanged` says that the stack cannot have moved. */
void rbl_account_add_tick(rbl_inproc_thread *thread, rbl_activity activity, int64_t tick, bool unchanged);

/* Adds the time up to the last tick of a thread that releases the GVL at `now`. Its stack is that of the wait, and so
 * the ticks that a late worker has not taken go to `(lost)`. */
void rbl_account_add_release(rbl_inproc_thread *thread, int64_t now);

/* Emits all pending time: under the stack that was last sent, or under `(lost)` if `loss` is set. */
void rbl_account_emit(rbl_inproc_thread *thread, rbl_loss_reason loss);

/* Emits a running thread's time up to `now`, between ticks: as more of its last sample if that is recent, and else as
 * `(lost)`. */
void rbl_account_emit_tail(rbl_inproc_thread *thread, int64_t now);

/* Emits the CPU time that no tick has sampled, when a thread or the last recording ends. */
void rbl_account_emit_unsampled_cpu(rbl_inproc_thread *thread);

#endif
