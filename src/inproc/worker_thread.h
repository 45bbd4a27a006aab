/* Our native thread, which Ruby does not know of. It ticks, unless the threads have timers of their own, drains the
 * ring and cuts the recordings into chunks. It never waits for a disk. */
#ifndef RBL_INPROC_WORKER_THREAD_H
#define RBL_INPROC_WORKER_THREAD_H

#include "base/common.h"

#include <pthread.h>

/* Returns 0 or an errno value. */
int rbl_worker_start(void);

/* Waits for it to end. The caller holds none of our locks. */
void rbl_worker_stop(void);

#endif
