/* Copies a thread's stack into the ring, as addresses for the drain to name. Needs a layout. The caller holds the
 * thread's lock. All is signal-safe. */
#ifndef RBL_INPROC_STACK_CAPTURE_H
#define RBL_INPROC_STACK_CAPTURE_H

#include "inproc/thread_registry.h"

/* When one thread reads another's stack, this says that it cannot be changing. It is asked before and after. */
typedef bool rbl_stability_check(const rbl_inproc_thread *thread);

/* Sends the stack as it is now. `still` is NULL for the caller's own. Returns why it could not. */
rbl_loss_reason rbl_capture_stack(rbl_inproc_thread *thread, rbl_stability_check *still);

/* For the worker: sends the stack of a thread that runs on, if the read equals a stack that is known to have happened,
 * or the stack stood still meanwhile. The caller holds the drain's lock too. */
bool rbl_capture_without_stopping(rbl_inproc_thread *thread);

/* Notes the top of the stack in `thread->peek`. */
void rbl_capture_top_frame(rbl_inproc_thread *thread);

/* Sends the stack as it was at the peek, provided that the peeked frame proves to be real; else RBL_LOSS_TORN. */
rbl_loss_reason rbl_capture_peeked_stack(rbl_inproc_thread *thread, rbl_stability_check *still);

/* 0 when the thread has no stack. */
uint64_t rbl_capture_signature(const rbl_inproc_thread *thread);

/* Whether objects may be moving, or their pages protected, so that the heap must not be read. Guarded work asks this
 * before it reads; a compaction waits for the work that began before it. */
bool rbl_heap_is_moving(void);

#endif
