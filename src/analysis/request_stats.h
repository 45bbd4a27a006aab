/* The durations of a set of requests or jobs. */
#ifndef RBL_ANALYSIS_REQUEST_STATS_H
#define RBL_ANALYSIS_REQUEST_STATS_H

#include "profile/profile.h"

typedef struct {
    int64_t count; /* of the wholly recorded requests, on which the percentiles are based */
    int64_t p50, p95, p99, max;
} rbl_percentiles;

typedef RBL_VEC(int64_t) rbl_durations;

/* Sorts `durations`. Percentiles use the nearest-rank method. */
rbl_percentiles rbl_percentiles_of(int64_t *durations, size_t count);

/* The kind of a span: its name up to a colon, else its first word. "sql: SELECT 1" is of the kind "sql". */
rbl_text rbl_span_kind(rbl_text name);

bool rbl_span_kind_is_query(rbl_text kind);

/* Whether a span is a query that went to the database. */
bool rbl_span_is_query(const rbl_tables *tables, const rbl_event *span);

/* Whether a span is named "KEY: VALUE" after its own label `key`, as an example's is. */
bool rbl_span_is_of_label(const rbl_tables *tables, const rbl_event *span, const char *key);

/* Whether the profile has the span of an example, and so is of a test suite. */
bool rbl_profile_has_examples(const rbl_profile *profile);

/* Whether a span is that of a suite's file, group or example. */
bool rbl_span_is_of_test(const rbl_tables *tables, const rbl_event *span);

#endif
