/* Stops the sampler in a forked child, and restarts it there if a recording follows subprocesses. It uses
 * pthread_atfork, so it also sees Process.daemon, IO.popen("-") and an extension's own fork. */
#ifndef RBL_INPROC_FORK_HANDLERS_H
#define RBL_INPROC_FORK_HANDLERS_H

#include "inproc/recording.h"

/* Call once. `start` restarts one recording in a child, and `on_restart` runs after all have restarted. False when
 * memory runs out. */
bool rbl_fork_install(void (*start)(rbl_recording *), void (*on_restart)(void));

/* In a child that goes on running Ruby, restarts the recordings that follow subprocesses. Call it with the GVL; it is
 * false when there was nothing to do. */
bool rbl_fork_resume(void);

/* Creates the file that tells `rblens record` that a child was not profiled. `path` may be NULL. */
void rbl_fork_leave_marker(const char *path);

#endif
