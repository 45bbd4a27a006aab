/* The CPU limit of a process's cgroup, and how often it has stopped the group. Not signal-safe. */
#ifndef RBL_RECORD_CGROUP_H
#define RBL_RECORD_CGROUP_H

#include "profile/profile.h"

#define RBL_CGROUP_MOUNT "/sys/fs/cgroup"

/* Zeroed when there is no limit. Its holder frees `statistics`. */
typedef struct {
    int64_t limit; /* thousandths of a CPU */
    char *statistics;
    rbl_throttling last;
} rbl_cgroup;

/* Takes the tightest limit of the process's group and those above it, in version 1 or 2. `membership` is the path of
 * the process's /proc/PID/cgroup. */
rbl_cgroup rbl_cgroup_find(const char *membership, const char *mount);

/* What happened since the last call, or since the group was found. */
rbl_throttling rbl_cgroup_advance(rbl_cgroup *group);

#endif
