/* Before Ruby 3.2 there are no GVL hooks, so the worker reads the threads' states at each tick. Needs a layout. The
 * caller holds the `drain` lock, which keeps the GC from freeing a thread. */
#ifndef RBL_INPROC_GVL_POLL_H
#define RBL_INPROC_GVL_POLL_H

#include "inproc/thread_registry.h"

/* Accounts for the threads that are off the GVL up to `tick`. With `signal` it also signals those that hold one. */
void rbl_poll(int64_t tick, bool signal);

/* Adds new threads and removes dead ones. Returns the last tick that was polled. */
int64_t rbl_poll_recount(void);

/* The last tick that was polled, or 0. It needs no lock. */
int64_t rbl_poll_last_tick(void);

/* When the sampler stops. A forked child passes `abandon`, since the worker may have been in the middle of a change. */
void rbl_poll_reset(bool abandon);

#endif
