/* Keeps the sampler off the CPU of the thread that it pauses. There that thread would wait for all of our work, and on
 * its release would take the CPU for a whole time slice, so that our next ticks came only where it chose to yield. */
#ifndef RBL_REMOTE_PTRACE_CPU_AFFINITY_H
#define RBL_REMOTE_PTRACE_CPU_AFFINITY_H

#include "base/common.h"

#include <sched.h>

/* Zeroed at first. It belongs to the thread that it moves. */
typedef struct {
    bool known;
    cpu_set_t allowed;
    int64_t moved; /* the tick of the last move */
} rbl_cpu_affinity;

/* Leaves `cpu`, which we are on, at most once for each tick. False when we are still on it. */
bool rbl_cpu_affinity_avoid(rbl_cpu_affinity *affinity, int cpu, int64_t tick);

#endif
