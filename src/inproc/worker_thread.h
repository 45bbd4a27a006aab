/* The sampler's native thread. It takes the ticks, unless the threads have timers of their own, drains the ring buffer
 * and cuts the recordings into chunks. It never waits for a disk. */
#ifndef RBL_INPROC_WORKER_THREAD_H
#define RBL_INPROC_WORKER_THREAD_H

#include "base/common.h"

#include <pthread.h>

/* Returns 0 or an errno value. */
int rbl_worker_start(void);

/* Waits for the worker to exit. The caller holds none of our locks. */
void rbl_worker_stop(void);

#endif
