/* The tables that --by, --callers and --callees ask for, as text and as keys of the JSON report. */
#ifndef RBL_REPORT_BREAKDOWN_REPORT_H
#define RBL_REPORT_BREAKDOWN_REPORT_H

#include "analysis/call_sites.h"
#include "analysis/groups.h"
#include "analysis/require_tree.h"
#include "report/report.h"
#include "report/text_format.h"

/* The caller sets the strings, each NULL if it is not asked for, and frees the rest with rbl_breakdown_free. */
typedef struct {
    const char *by;
    const char *methods[RBL_CALL_DIRECTIONS];
    rbl_groups groups;
    rbl_app_frames app_frames; /* these three are for --by require */
    rbl_require_tree tree;
    rbl_ids order;
    rbl_call_sites calls[RBL_CALL_DIRECTIONS];
} rbl_breakdown;

static inline bool rbl_breakdown_is_wanted(const rbl_breakdown *breakdown) {
    return breakdown->by || breakdown->methods[RBL_CALLERS] || breakdown->methods[RBL_CALLEES];
}

/* A method or a label that no sample has is RBL_BAD_INPUT. */
rbl_status rbl_breakdown_find(rbl_breakdown *breakdown, const rbl_profile *profile, rbl_error *error);

/* Writes the tables, which replace the text report. */
void rbl_breakdown_text(const rbl_breakdown *breakdown, const rbl_profile *profile, const rbl_report_options *options,
                        rbl_out *out);

/* The whole JSON report, with these keys added. False when memory runs out. */
bool rbl_breakdown_json(const rbl_breakdown *breakdown, const rbl_profile *profile, rbl_out *out);

void rbl_breakdown_free(rbl_breakdown *breakdown);

/* With a `hint`, the table is one part of a report: it prints the hint for the rows past `limit`, and omits the weight
 * that is in no group. */
void rbl_page_groups(const rbl_page *page, const rbl_groups *groups, size_t limit, const char *hint);

#endif
