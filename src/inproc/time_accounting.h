/* Accounts for every moment of a thread. Time is first owed, tick by tick, under what the thread was doing; then it is
 * paid, as spans, once its stack has been sent or is known to be lost. The two steps may be apart: a sleeping thread
 * pays when it wakes, and a half-pushed frame at its safe point. The caller holds the thread's lock. Signal-safe. */
#ifndef RBL_INPROC_TIME_ACCOUNTING_H
#define RBL_INPROC_TIME_ACCOUNTING_H

#include "inproc/thread_registry.h"

/* How far the thread's time is paid or owed. */
static inline int64_t rbl_account_end(const rbl_inproc_thread *thread) {
    return thread->pending_count ? thread->pending[thread->pending_count - 1].until : thread->accounted;
}

/* Counts the time up to `now` under the thread's standing, and changes that. */
void rbl_account_set_state(rbl_inproc_thread *thread, rbl_gvl_state gvl_state, int64_t now);

/* Owes the time up to `until`, if that is past the horizon. */
void rbl_account_add(rbl_inproc_thread *thread, rbl_activity activity, int64_t until);

/* The same for a running thread, which should have been seen at every tick: those before the last count as lost.
 * Unless `unchanged` says that its stack cannot have moved meanwhile, a long gap goes to `(lost)`. */
void rbl_account_add_tick(rbl_inproc_thread *thread, rbl_activity activity, int64_t tick, bool unchanged);

/* Pays all that is owed: under the stack that was last sent, or under `(lost)` for the reason given. */
void rbl_account_emit(rbl_inproc_thread *thread, rbl_loss_reason loss);

/* Pays for a running thread up to `now`, between ticks: as more of its last sample, or else as `(lost)`. */
void rbl_account_emit_tail(rbl_inproc_thread *thread, int64_t now);

/* Reports the CPU time that no tick has caught, when a thread or the last recording ends. */
void rbl_account_emit_unsampled_cpu(rbl_inproc_thread *thread);

#endif
