/* Sums the spans of a report's scope by name and by the app's line that caused them. */
#ifndef RBL_ANALYSIS_SPAN_SITES_H
#define RBL_ANALYSIS_SPAN_SITES_H

#include "analysis/report_scope.h"

typedef enum {
    RBL_SPAN_QUERY,
    RBL_SPAN_VIEW,
    RBL_SPAN_HTTP,
    RBL_SPAN_REDIS,
    RBL_SPAN_POOL,
    RBL_SPAN_KINDS
} rbl_span_type;

typedef struct {
    rbl_span_type type;
    rbl_string_id name;
    rbl_frame_id line;   /* the app's innermost */
    rbl_string_id group; /* the name of its requests, if the scope has one */
    rbl_event longest;
    int64_t count, time, median;
    int64_t requests;    /* that have any; outside a request, each example counts as one, and so does the rest */
    int64_t overlapping; /* how many began before the previous span of the same request had ended */
} rbl_span_site;

typedef RBL_VEC(rbl_span_site) rbl_span_sites;

/* Fills `sites`, which is zeroed and which the caller frees, by group and then by falling time. A scope with a name
 * stands for those of all names. A span needs a call site in the app. False when memory runs out. */
bool rbl_span_sites_find(const rbl_time_breakdown *breakdown, const rbl_scope *scope, rbl_span_sites *sites);

/* A span's name without its type: "SELECT 1" for "sql: SELECT 1". */
rbl_text rbl_span_subject(const rbl_tables *tables, rbl_string_id name);

#endif
