/* A second thread of ours, for work with libdw. That needs more stack than a fiber has, and keeps files open, which the
 * program must not be able to close or inherit: so this thread has a table of descriptors to itself.
 * The caller holds the drain's lock. */
#ifndef RBL_INPROC_NATIVE_UNWINDER_THREAD_H
#define RBL_INPROC_NATIVE_UNWINDER_THREAD_H

#include "base/error.h"

/* `chore` runs there now and then, without any lock. */
rbl_status rbl_unwinder_thread_start(void (*chore)(void), rbl_error *error);

/* Runs `work` there, and waits for it. */
void rbl_unwinder_thread_run(void (*work)(void *), void *argument);

void rbl_unwinder_thread_stop(void);

#endif
