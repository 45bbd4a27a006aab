/* Copies a thread's stack into the ring, as addresses for the drain to name. Needs a layout. The caller holds the
 * thread's lock. All is signal-safe. */
#ifndef RBL_INPROC_STACK_CAPTURE_H
#define RBL_INPROC_STACK_CAPTURE_H

#include "inproc/thread_registry.h"

/* When one thread reads another's stack, this says that it cannot be changing. It is asked before and after. */
typedef bool rbl_stillness(const rbl_inproc_thread *thread);

/* Sends the stack as it is now. `still` is NULL for the caller's own. Returns why it could not. */
rbl_loss_reason rbl_snapshot_send(rbl_inproc_thread *thread, rbl_stillness *still);

/* For the worker: sends the stack of a thread that runs on, if the read equals a stack that is known to have happened,
 * or the stack stood still meanwhile. The caller holds the drain's lock too. */
bool rbl_snapshot_send_running(rbl_inproc_thread *thread);

/* Notes the top of the stack in `thread->peek`. */
void rbl_snapshot_peek(rbl_inproc_thread *thread);

/* Sends the stack as it was at the peek, provided that the peeked frame proves to be real; else RBL_LOSS_TORN. */
rbl_loss_reason rbl_snapshot_send_peeked(rbl_inproc_thread *thread, rbl_stillness *still);

/* 0 when the thread has no stack. */
uint64_t rbl_snapshot_signature(const rbl_inproc_thread *thread);

/* Whether objects may be moving, or their pages protected, so that the heap must not be read. Guarded work asks this
 * before it reads; a compaction waits for the work that began before it. */
bool rbl_heap_is_moving(void);

#endif
