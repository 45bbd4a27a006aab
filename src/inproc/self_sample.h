/* Samples the threads that run. This is the hot path. */
#ifndef RBL_INPROC_SELF_SAMPLE_H
#define RBL_INPROC_SELF_SAMPLE_H

#include "inproc/stack_capture.h"

/* The work of the signal handler, on the thread itself. Signal-safe. */
void rbl_self_sample_on_signal(rbl_signal_target *target, int64_t now, const void *context);

/* The same for a signal from its CPU clock, which takes native frames where no wall-clock signal does. */
void rbl_self_sample_on_cpu_signal(rbl_inproc_thread *thread, const void *context);

/* The work of the job, on a thread that is at a safe point. */
void rbl_self_sample_on_safe_point(void);

/* In its place, on a thread that is about to overflow its stack. */
void rbl_self_sample_on_full_stack(void);

/* What a thread that holds the GVL is doing: Ruby, or a phase of the GC. Signal-safe. */
rbl_activity rbl_thread_activity(const rbl_inproc_thread *thread);

/* Sends a locked thread's stack as rbl_capture_stack does, or during a compaction the one that set it off. */
rbl_loss_reason rbl_capture_running_stack(rbl_inproc_thread *thread, rbl_stability_check *still);

/* Asks the VM whether a locked thread that is `gvl_uncertain` holds the GVL. Signal-safe. */
void rbl_thread_confirm_gvl(rbl_inproc_thread *thread);

/* Pays what a locked thread owes, when its stack is whole and still. Needs a layout. Signal-safe. */
void rbl_self_emit_pending(rbl_inproc_thread *thread);

/* What the VM itself says. Needs a layout; call it under the guard. */
bool rbl_thread_holds_gvl(const rbl_inproc_thread *thread);

#endif
