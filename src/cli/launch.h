/* Runs a command with lib/rblens/boot.rb in every Ruby under it. Those Rubies answer through files in a temporary
 * directory, the session. */
#ifndef RBL_CLI_LAUNCH_H
#define RBL_CLI_LAUNCH_H

#include "base/buf.h"
#include "base/error.h"

#include <limits.h>
#include <sys/types.h>

typedef struct {
    char session[PATH_MAX];
    pid_t pid;
    int gate; /* the child waits on this for the path of the recording */
} rbl_launch;

/* Makes the session and the child, which waits. `program` is our own argv[0]. Variables that are set by then reach the
 * command. With `keep_stdout` its output goes to stderr. Whatever this returns, end with rbl_launch_end. */
rbl_status rbl_launch_prepare(rbl_launch *launch, const char *program, char **command, bool keep_stdout,
                              rbl_error *error);

/* Lets the command run, recording to `path`, and returns its exit status as a shell would. */
int rbl_launch_run(rbl_launch *launch, const char *path);

/* Whether the session has the file `name`: "owner", "others", "failure" or "warning". `text` may be NULL. */
bool rbl_launch_heard(const rbl_launch *launch, const char *name, rbl_buf *text);

/* Dismisses a child that never ran, and removes the session. */
void rbl_launch_end(rbl_launch *launch);

#endif
