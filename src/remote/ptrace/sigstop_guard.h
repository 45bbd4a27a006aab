/* Keeps us from staying stopped while a target's thread is paused, since nobody else could resume that thread.
 *
 * A SIGTSTP waits until the guard is disarmed. A SIGSTOP cannot be blocked, so a timer continues us, and we stop
 * again when the guard is disarmed. */
#ifndef RBL_REMOTE_PTRACE_SIGSTOP_GUARD_H
#define RBL_REMOTE_PTRACE_SIGSTOP_GUARD_H

#include "base/clock.h"

/* An armed guard should be armed again this often. */
#define RBL_STOP_GUARD_PERIOD (10 * RBL_MS)

typedef struct rbl_stop_guard rbl_stop_guard;

/* Call it with all signals blocked. SIGTSTP and SIGCONT must then stay blocked in every thread. Returns 0 or an errno
 * value. */
int rbl_stop_guard_start(rbl_stop_guard **out);
void rbl_stop_guard_free(rbl_stop_guard *guard);

/* Only the tracer thread arms and disarms. A stop that was waiting for the guard happens before it is armed again. */
void rbl_stop_guard_arm(rbl_stop_guard *guard);
void rbl_stop_guard_disarm(rbl_stop_guard *guard);

/* Whether a stop is waiting, so that no more threads should be paused. */
bool rbl_stop_guard_is_waiting(const rbl_stop_guard *guard);

#endif
