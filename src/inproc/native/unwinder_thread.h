/* The thread that does all work with libdw. That work needs more stack than a fiber has, and keeps files open that the
 * program must not close or inherit, so this thread has its own descriptor table. The caller holds the `drain` lock. */
#ifndef RBL_INPROC_NATIVE_UNWINDER_THREAD_H
#define RBL_INPROC_NATIVE_UNWINDER_THREAD_H

#include "base/error.h"

/* Starts the thread, which calls `periodic` about every 125 ms with no lock held. */
rbl_status rbl_unwinder_thread_start(void (*periodic)(void), rbl_error *error);

/* Runs `work` on the unwinder thread, and waits for it. */
void rbl_unwinder_thread_run(void (*work)(void *), void *argument);

void rbl_unwinder_thread_stop(void);

#endif
