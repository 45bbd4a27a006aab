/* Keeps the sampler off the CPU of the thread that it pauses. On a shared CPU the thread would wait for all our work,
 * and once released would run for a whole time slice, so our next ticks would come only where it yields. */
#ifndef RBL_REMOTE_PTRACE_CPU_AFFINITY_H
#define RBL_REMOTE_PTRACE_CPU_AFFINITY_H

#include "base/common.h"

#include <sched.h>

/* Zeroed at first. Only the thread whose affinity it sets may use it. */
typedef struct {
    bool known;
    cpu_set_t allowed;
    int64_t moved; /* the tick of the last move */
} rbl_cpu_affinity;

/* Moves the calling thread off `cpu`, at most once for each tick. False if the thread was not moved. */
bool rbl_cpu_affinity_avoid(rbl_cpu_affinity *affinity, int cpu, int64_t tick);

#endif
