/* Takes stacks through Ruby's public API, for a Ruby that has no layout table. It works only at safe points, with the
 * GVL, and cannot tell a block from its method. */
#ifndef RBL_INPROC_FALLBACK_WALKER_H
#define RBL_INPROC_FALLBACK_WALKER_H

#include "inproc/thread_registry.h"

/* Emits the calling thread's pending time, and periodically takes the other threads' stacks and names. */
void rbl_fallback_sample(rbl_inproc_thread *thread);

/* Takes the stacks and names of all threads now, as a recording starts or stops. */
void rbl_fallback_scan_threads(void);

/* The worker's tick on a Ruby without GVL hooks or a layout, where the GVL's holder is unknown. */
void rbl_fallback_ask_anyone(int64_t tick);

/* Marks the Threads that have records. The caller holds the `drain` lock. */
void rbl_fallback_mark(void);

/* When the sampler stops. A forked child passes `abandon`. */
void rbl_fallback_reset(bool abandon);

#endif
