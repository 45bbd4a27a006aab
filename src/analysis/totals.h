/* The small sums that the reports share. Each list is zeroed before, and freed after, by the caller; a function
 * that fills one is false when memory runs out. */
#ifndef RBL_ANALYSIS_TOTALS_H
#define RBL_ANALYSIS_TOTALS_H

#include "profile/profile.h"

typedef struct {
    rbl_string_id name;
    int64_t count, time;
} rbl_span_total;

typedef struct {
    rbl_string_id key, value;
    int64_t weight;
} rbl_label_total;

typedef RBL_VEC(rbl_span_total) rbl_span_totals;
typedef RBL_VEC(rbl_label_total) rbl_label_totals;

/* By falling time. */
bool rbl_total_spans(const rbl_profile *profile, rbl_span_totals *totals);

/* By key, then by falling weight. */
bool rbl_total_labels(const rbl_profile *profile, rbl_label_totals *totals);

/* For each thread, the distinct fibers other than its root. */
bool rbl_count_fibers(const rbl_profile *profile, rbl_ids *counts);

/* The weight of the samples whose stack has `(truncated)`, and of all. */
bool rbl_total_truncated(const rbl_profile *profile, int64_t *truncated, int64_t *all);

/* The number of independent samples, on which the sampling noise depends. */
int64_t rbl_count_samples(const rbl_profile *profile);

/* The profiler's own CPU time, in all processes. */
int64_t rbl_total_cost(const rbl_profile *profile);

/* part / whole in units of 1 / `scale`, rounded; 0 when `whole` is not positive. */
int64_t rbl_ratio(int64_t part, int64_t whole, int64_t scale);

/* Sets `frames` to each stack's innermost frame of Ruby code that is not built into Ruby, or 0. */
bool rbl_find_ruby_lines(const rbl_tables *tables, rbl_ids *frames);

#endif
