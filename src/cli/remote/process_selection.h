/* Finds the Rubies that are in a cgroup, or whose command matches a pattern. */
#ifndef RBL_CLI_REMOTE_PROCESS_SELECTION_H
#define RBL_CLI_REMOTE_PROCESS_SELECTION_H

#include "base/error.h"
#include "base/vector.h"

#include <limits.h>
#include <regex.h>

/* Zeroed at first, then set by rbl_choose_cgroup or rbl_choose_matching. */
typedef struct {
    char group[PATH_MAX];
    regex_t pattern;
    bool matching;
} rbl_process_selection;

/* `path` is a cgroup directory, or relative to /sys/fs/cgroup. Nested groups count too. */
rbl_status rbl_choose_cgroup(rbl_process_selection *choice, const char *path, rbl_error *error);
rbl_status rbl_choose_matching(rbl_process_selection *choice, const char *pattern, rbl_error *error);

/* Fills an empty list with the pids of the selected Rubies. */
void rbl_process_selection_list(void *choice, rbl_ids *pids);

void rbl_process_selection_free(rbl_process_selection *choice);

#endif
