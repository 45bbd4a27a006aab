/* Samples who holds the Mutex or Monitor that a thread waits for. Only such threads are looked at, so a tick costs
 * nothing while none waits. */
#ifndef RBL_INPROC_LOCK_WAITS_H
#define RBL_INPROC_LOCK_WAITS_H

#include "inproc/thread_registry.h"

/* Call for a locked thread that has released the GVL. It is watched if it waits for a lock. Signal-safe. */
void rbl_lock_waits_notice(rbl_inproc_thread *thread);

/* The same for every thread that was asleep when the sampler started. */
void rbl_lock_waits_notice_all(void);

/* Tells the recorders who holds each watched thread's lock. The caller holds the `drain` lock. */
void rbl_lock_waits_sample(int64_t now);

/* The same for the worker, at most once in an interval. Returns when it should be called next, or INT64_MAX. */
int64_t rbl_lock_waits_poll(int64_t now);

/* For a forked child, whose thread records are abandoned. */
void rbl_lock_waits_forget(void);

#endif
