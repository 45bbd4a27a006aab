/* Copies a thread's stack into the ring, as addresses for the drain to name. Needs a layout. The caller holds the
 * thread's lock. All is signal-safe. */
#ifndef RBL_INPROC_STACK_CAPTURE_H
#define RBL_INPROC_STACK_CAPTURE_H

#include "inproc/thread_registry.h"

/* Says that another thread's stack cannot be changing. It is called before and after the read. */
typedef bool rbl_stability_check(const rbl_inproc_thread *thread);

/* Sends the current stack, or returns why it could not. `still` is NULL when the thread is the caller. */
rbl_loss_reason rbl_capture_stack(rbl_inproc_thread *thread, rbl_stability_check *still);

/* For the worker: sends a running thread's stack without interrupting it, if the read equals a known stack or the stack
 * did not move meanwhile. The caller also holds the `drain` lock. */
bool rbl_capture_without_stopping(rbl_inproc_thread *thread);

/* Sends the stack of the thread that is `interrupted` as a line sample, if it is in compiled code or in a C method that
 * compiled code called. The stack is also added to the known stacks. */
void rbl_capture_line_sample(rbl_inproc_thread *thread);

/* Sends the stack of the fiber that the calling thread has just left, if that waits in the thread's scheduler. */
rbl_loss_reason rbl_capture_waiting_fiber(rbl_inproc_thread *thread, rbl_addr ec);

/* Notes the top of the stack in `thread->peek`. */
void rbl_capture_top_frame(rbl_inproc_thread *thread);

/* Sends the stack as it was when `thread->peek` was noted. Returns RBL_LOSS_TORN if that frame is no longer there. */
rbl_loss_reason rbl_capture_peeked_stack(rbl_inproc_thread *thread, rbl_stability_check *still);

/* Whether the top frame is now a C method's. */
bool rbl_capture_top_is_c(const rbl_inproc_thread *thread);

/* A hash that changes when the stack does; 0 when the thread has no stack. */
uint64_t rbl_capture_signature(const rbl_inproc_thread *thread);

/* Whether the GC may be moving objects or protecting their pages, so that the heap must not be read. Guarded reads
 * check this first, and a compaction waits for those that have begun. */
bool rbl_heap_is_moving(void);

#endif
