/* Reads the threads for which the eBPF program has sent no stack: those that blocked before we attached, those whose
 * copy was lost, and parked M:N threads. None is paused or woken. */
#ifndef RBL_REMOTE_BPF_BLOCKED_THREADS_H
#define RBL_REMOTE_BPF_BLOCKED_THREADS_H

#include "remote/process_sampler.h"

/* Call when all events before `now` have been handled. Returns whether there are parked threads. */
bool rbl_blocked_threads_read(rbl_process_sampler *sampler, int64_t now);

#endif
