/* Holds the profiler's own CPU time to a share of the time that passes, by doubling and halving its interval. */
#ifndef RBL_RECORD_OVERHEAD_CONTROLLER_H
#define RBL_RECORD_OVERHEAD_CONTROLLER_H

#include "base/clock.h"

typedef struct {
    double share; /* 0 for no limit */
    int64_t shortest;
    int64_t reviewed, due; /* times */
    int64_t spent;         /* at the last review */
    double credit;         /* what it may spend beyond the share; a debt if negative */
} rbl_thrift;

/* `spent` is the profiler's CPU time so far, here and below. */
rbl_thrift rbl_thrift_begin(double share, int64_t interval, int64_t now, int64_t spent);

/* Returns the interval to use from now on. Before `due` that is the same. */
int64_t rbl_thrift_review(rbl_thrift *thrift, int64_t interval, int64_t now, int64_t spent);

#endif
