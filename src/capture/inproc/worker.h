/* Our native thread, which Ruby does not know of. It drains the ring, writes the recordings, and ticks where the
 * threads have no timers of their own. */
#ifndef RBL_CAPTURE_INPROC_WORKER_H
#define RBL_CAPTURE_INPROC_WORKER_H

#include "base/common.h"

#include <pthread.h>

/* Returns 0 or an errno value. */
int rbl_worker_start(void);

/* 0 until it has begun to run. */
uint32_t rbl_worker_tid(void);

/* Waits for it to end. The caller holds none of our locks. */
void rbl_worker_stop(void);

#endif
