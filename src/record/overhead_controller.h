/* Holds the profiler's own CPU time to a share of the time that passes, by doubling and halving its interval. */
#ifndef RBL_RECORD_OVERHEAD_CONTROLLER_H
#define RBL_RECORD_OVERHEAD_CONTROLLER_H

#include "base/clock.h"

typedef struct {
    double share; /* 0 for no limit */
    int64_t shortest;
    int64_t reviewed, due; /* times */
    int64_t spent;         /* at the last review */
    double credit;         /* CPU time that may be spent beyond the share; negative if overspent */
} rbl_overhead;

/* `spent` is the profiler's CPU time so far, in both functions. */
rbl_overhead rbl_overhead_begin(double share, int64_t interval, int64_t now, int64_t spent);

/* Returns the interval to use from now on. Before `due` it returns `interval`. */
int64_t rbl_overhead_review(rbl_overhead *overhead, int64_t interval, int64_t now, int64_t spent);

#endif
