/* Samples the threads that run. This is the hot path. */
#ifndef RBL_CAPTURE_INPROC_RUNNING_H
#define RBL_CAPTURE_INPROC_RUNNING_H

#include "capture/inproc/thread.h"

/* The work of the signal handler, on the thread itself. Signal-safe. */
void rbl_running_on_signal(rbl_target *target, int64_t now, const void *context);

/* The same for a signal from its CPU clock, which samples it only if it runs without the GVL. */
void rbl_running_on_cpu_signal(rbl_inproc_thread *thread, const void *context);

/* The work of the job, on a thread that is at a safe point. */
void rbl_running_on_safe_point(void);

/* The work of the worker at a tick, when it may send no signal. It holds the drain's lock. */
void rbl_running_ask(int64_t tick);

/* Pays what a locked thread owes, when its stack is whole and still. Needs a layout. Signal-safe. */
void rbl_running_settle(rbl_inproc_thread *thread);

/* What the VM itself says. Needs a layout; call it under the guard. */
bool rbl_running_holds_gvl(const rbl_inproc_thread *thread);

#endif
