/* Gives the time for which a thread sleeps in its event loop to the fibers that wait. They share it, so that the
 * thread's samples add up to its own time. But requests wait independently of each other: each gets all of that time,
 * for its own fibers to share, on a track that is recorded as a thread. The caller holds the `drain` lock. */
#ifndef RBL_INPROC_FIBER_WAITS_H
#define RBL_INPROC_FIBER_WAITS_H

#include "inproc/thread_registry.h"

void rbl_fiber_waits_begin(rbl_inproc_thread *thread, rbl_waiting_fiber fiber);

/* The fiber with this context waits no longer; with 0, none of the thread's fibers waits. */
void rbl_fiber_waits_end(rbl_inproc_thread *thread, rbl_addr ec);

void rbl_fiber_waits_end_request(uint32_t request);

/* For a sleep in the event loop. True if it was given to the recorders in wall mode, in the fibers' shares. */
bool rbl_fiber_waits_share(rbl_inproc_thread *thread, const rbl_slice *slice);

/* Gives the recorders the requests' waits so far. */
void rbl_fiber_waits_flush(void);

/* Call when the engine's tables have replaced `old`. */
void rbl_fiber_waits_carry_over(const rbl_tables *old);

/* When the threads' records have been cleared. A forked child passes `abandon`. */
void rbl_fiber_waits_reset(bool abandon);

#endif
