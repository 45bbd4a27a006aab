/* Opens a live Ruby process or a core file for reading: finds its VM and detects its layout. */
#ifndef RBL_REMOTE_PROCESS_OPEN_H
#define RBL_REMOTE_PROCESS_OPEN_H

#include "remote/ruby_process.h"

/* `hasty` is for a process that will be tried again: a version that has layout tables is tried with those alone. */
rbl_obstacle rbl_target_open(pid_t pid, bool hasty, rbl_target **out, rbl_error *error);

/* Like rbl_target_open, but gives a process that has only just started a moment to become a Ruby. */
rbl_obstacle rbl_target_await(pid_t pid, rbl_target **out, rbl_error *error);

/* `root` is where the files that the process had loaded are now: "" for where they were. */
rbl_obstacle rbl_target_open_core(const char *path, const char *root, rbl_target **out, rbl_error *error);

#endif
