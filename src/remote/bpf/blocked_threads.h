/* Reads the threads of which the kernel has told nothing useful: those that slept before we came, those whose copy was
 * lost, and parked M:N ones. None is paused or woken. */
#ifndef RBL_REMOTE_BPF_BLOCKED_THREADS_H
#define RBL_REMOTE_BPF_BLOCKED_THREADS_H

#include "remote/process_sampler.h"

/* Call when all events before `now` have been heard. Returns whether there are parked threads. */
bool rbl_blocked_threads_read(rbl_process_sampler *sampler, int64_t now);

#endif
