/* Filters that select requests and jobs. */
#ifndef RBL_ANALYSIS_FILTER_REQUESTS_H
#define RBL_ANALYSIS_FILTER_REQUESTS_H

#include "base/error.h"
#include "profile/profile.h"

/* How many of the slowest to keep: a number, or else a share in percent. Zeroed, it keeps everything. */
typedef struct {
    int64_t count;
    double percent;
} rbl_slowest;

/* Keeps only the slowest whole requests and jobs, with those that ran inside them, and their samples, spans and raises.
 * It fails if none is whole; `had_any` says whether the profile had requests before other filters. */
rbl_status rbl_keep_slowest(rbl_profile *profile, rbl_slowest slowest, bool had_any, rbl_error *error);

/* For each request, by index + 1: the index + 1 of a thread on which it has a sample, or with `all` also a span or a
 * raise; else 0. The caller frees it. NULL when memory runs out. */
uint32_t *rbl_threads_of_requests(const rbl_profile *profile, bool all);

#endif
