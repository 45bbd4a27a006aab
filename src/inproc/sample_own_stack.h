/* A thread samples its own stack, in the postponed job or in a signal handler. This is the hot path. */
#ifndef RBL_INPROC_SAMPLE_OWN_STACK_H
#define RBL_INPROC_SAMPLE_OWN_STACK_H

#include "inproc/stack_capture.h"

/* Samples the calling thread from the wall-clock signal's handler. Signal-safe. */
void rbl_self_sample_on_signal(rbl_signal_target *target, int64_t now, const void *context);

/* Takes a line sample of the calling thread from the handler of its CPU timer: see line_samples.h. Signal-safe. */
void rbl_self_sample_line(rbl_signal_target *target, int64_t now, const void *context);

/* Takes the calling thread's native frames from the CPU clock signal's handler. Signal-safe. */
void rbl_self_sample_on_cpu_signal(rbl_inproc_thread *thread, const void *context);

/* Samples the calling thread from the postponed job. */
void rbl_self_sample_on_safe_point(void);

/* Replaces rbl_self_sample_on_safe_point on a thread that is about to overflow its stack, whose pending time is counted
 * as lost. */
void rbl_self_sample_on_full_stack(void);

/* What a thread that holds the GVL is doing: Ruby, or a phase of the GC. Signal-safe. */
rbl_activity rbl_thread_activity(const rbl_inproc_thread *thread);

/* Sends a locked thread's stack as rbl_capture_stack does. During a compaction it reuses the stack that triggered it.
 */
rbl_loss_reason rbl_capture_running_stack(rbl_inproc_thread *thread, rbl_stability_check *still);

/* Asks the VM whether a locked thread that is `gvl_uncertain` holds the GVL. Signal-safe. */
void rbl_thread_confirm_gvl(rbl_inproc_thread *thread);

/* Emits a locked thread's pending time under its stack, which must be whole and unchanging. Needs a layout.
 * Signal-safe. */
void rbl_self_emit_pending(rbl_inproc_thread *thread);

/* Asks the VM whether the thread holds its GVL. Needs a layout; call it under the fault guard. */
bool rbl_thread_holds_gvl(const rbl_inproc_thread *thread);

#endif
