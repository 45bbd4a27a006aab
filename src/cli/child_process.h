/* The command that `record` runs: forked, paused until recording is ready, sent our signals, and waited for. */
#ifndef RBL_CLI_CHILD_PROCESS_H
#define RBL_CLI_CHILD_PROCESS_H

#include "base/error.h"

#include <sys/types.h>

typedef struct {
    pid_t pid;
    const char *name;
    int gate; /* a socket: the child blocks on it before exec, and writes errno to it if exec fails */
} rbl_child;

/* The command inherits the environment as it is now. With `keep_stdout` its output goes to stderr. After a success, end
 * with rbl_child_wait. */
rbl_status rbl_child_fork(rbl_child *child, char **command, bool keep_stdout, rbl_error *error);

/* Lets the command run, with `recording` as RBLENS_OUT unless that is empty. */
rbl_status rbl_child_release(rbl_child *child, const char *recording, rbl_error *error);

/* Neither this nor rbl_child_wait may be called while one of our threads traces the child. */
bool rbl_child_has_exited(const rbl_child *child);

/* Returns its exit status as a shell would. A child that was never released exits at once. */
int rbl_child_wait(rbl_child *child);

#endif
