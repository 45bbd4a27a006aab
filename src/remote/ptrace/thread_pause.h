/* Stops one thread of another process for a moment, with ptrace. It is traced only for that moment: a thread that stays
 * traced has every signal go through its tracer. If we die at any point, the kernel resumes the thread unchanged.
 *
 * All calls must come from one thread, which has SIGCHLD blocked. Its tracees are detached when it exits. */
#ifndef RBL_REMOTE_PTRACE_THREAD_PAUSE_H
#define RBL_REMOTE_PTRACE_THREAD_PAUSE_H

#include "base/error.h"
#include "remote/ptrace/stop_registers.h"

/* Asks a thread to stop. Returns 0 or an errno value. */
int rbl_pause_ask(pid_t tid);

/* Waits until `until` for a thread to stop, spinning for the first `spin` nanoseconds. False when none did, with errno
 * ECHILD if none can. Each stop must be released before the next call. */
bool rbl_pause_await(int64_t spin, int64_t until, rbl_stop *out);

/* `own_child` says that the thread leads a process that we started, which must not be reaped here. */
void rbl_pause_release(rbl_stop *stop, bool own_child);

/* Whether a sandbox refuses us ptrace altogether. */
bool rbl_pause_is_forbidden(void);

/* Fails, with a hint, if the process cannot be paused. It pauses nothing, and any thread may call it. */
rbl_status rbl_pause_check(pid_t pid, rbl_error *error);

#endif
