/* Narrows a finished profile to some threads, states, labels, stacks, requests or a stretch of time. See
 * docs/reports.md. A zeroed filter keeps everything; its holder frees it with rbl_filter_free. */
#ifndef RBL_ANALYSIS_FILTER_H
#define RBL_ANALYSIS_FILTER_H

#include "analysis/filter_requests.h"
#include "base/time_parser.h"
#include "profile/profile.h"

typedef struct rbl_pattern rbl_pattern;

typedef struct {
    RBL_VEC(const char *) threads;
    RBL_VEC(const char *) labels;
    unsigned states; /* a bit for each state to keep */
    rbl_time_spec from, to;
    rbl_pattern *focus, *ignore; /* lists */
    rbl_slowest slowest;         /* of the requests that pass the other filters */
    bool app_only;               /* applied last, so that the patterns see every frame */
} rbl_filter;

/* The setters of the command-line options with these names. `filter` is an rbl_filter, which `value` must outlive. A
 * bad value is RBL_USAGE. */
rbl_status rbl_filter_thread(void *filter, const char *value, rbl_error *error);
rbl_status rbl_filter_state(void *filter, const char *value, rbl_error *error);
rbl_status rbl_filter_label(void *filter, const char *value, rbl_error *error);
rbl_status rbl_filter_from(void *filter, const char *value, rbl_error *error);
rbl_status rbl_filter_to(void *filter, const char *value, rbl_error *error);
rbl_status rbl_filter_focus(void *filter, const char *value, rbl_error *error);
rbl_status rbl_filter_ignore(void *filter, const char *value, rbl_error *error);
rbl_status rbl_filter_slowest(void *filter, const char *value, rbl_error *error);

/* Call at most once for a profile. It also folds one that has a log. A filter that matches nothing adds a warning, and
 * may leave no thread and no sample. After a failure the profile may only be freed. */
rbl_status rbl_filter_apply(const rbl_filter *filter, rbl_profile *profile, rbl_error *error);

void rbl_filter_free(rbl_filter *filter);

#endif
