/* Numbers the fibers. The GC reuses a dead fiber's addresses, so its number is forgotten before each sweep. The caller
 * holds the `drain` lock. */
#ifndef RBL_INPROC_FIBER_IDS_H
#define RBL_INPROC_FIBER_IDS_H

#include "vm/ruby_threads.h"

/* 0 for a thread's root fiber. */
uint32_t rbl_fiber_ids_get(rbl_vm_fiber fiber);

/* The same, but returns 0 instead of numbering a new fiber. */
uint32_t rbl_fiber_ids_find(rbl_vm_fiber fiber);

/* Call as the GC marks, after the ring has been drained. */
void rbl_fiber_ids_forget_ended(void);

/* When the sampler stops. A forked child passes `abandon`. */
void rbl_fiber_ids_reset(bool abandon);

#endif
