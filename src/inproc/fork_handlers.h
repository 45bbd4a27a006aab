/* Keeps the sampler out of a forked child, or starts it afresh there. It hooks the C library's fork, not Ruby's, so it
 * also sees Process.daemon, IO.popen("-") and an extension's own. */
#ifndef RBL_INPROC_FORK_HANDLERS_H
#define RBL_INPROC_FORK_HANDLERS_H

#include "base/common.h"

/* Call once. False when memory runs out. */
bool rbl_fork_install(void (*on_restart)(void));

/* In a child that goes on running Ruby, restarts the recordings that follow subprocesses. Call it with the GVL; it is
 * false when there was nothing to do. */
bool rbl_fork_resume(void);

/* Creates the file that tells `rblens record` of a child that was left alone. `path` may be NULL. */
void rbl_fork_leave_marker(const char *path);

#endif
