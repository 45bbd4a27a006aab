/* Counts and times the requests or jobs of each value of a label. */
#ifndef RBL_ANALYSIS_GROUP_DURATIONS_H
#define RBL_ANALYSIS_GROUP_DURATIONS_H

#include "analysis/request_stats.h"

typedef struct {
    rbl_percentiles durations;
    int64_t queries;          /* of all of those requests */
    int64_t objects, counted; /* the objects allocated by those that have a count, and how many do */
    bool shared;              /* some of those counts include other threads' objects */
} rbl_request_figures;

/* Fills `figures`, which is zeroed and has `count` items, by the index of each value of `key` in `names`. Where no
 * request has the label, each unbroken stretch of a thread's wall time with one value counts as one. False when memory
 * runs out. */
bool rbl_time_groups(const rbl_profile *profile, const char *key, rbl_strings *names, rbl_request_figures *figures,
                     size_t count);

#endif
