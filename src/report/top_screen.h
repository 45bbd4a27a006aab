/* Writes one screen of `rblens top`, from a profile of the last few seconds. The profile may be merged from segments,
 * in each of which a thread appears again. */
#ifndef RBL_REPORT_TOP_SCREEN_H
#define RBL_REPORT_TOP_SCREEN_H

#include "base/output_stream.h"
#include "profile/profile.h"

typedef enum { RBL_BY_SELF, RBL_BY_TOTAL, RBL_BY_NAME } rbl_live_order;

typedef struct {
    rbl_live_order order;
    size_t rows;
    bool colour;
    /* The thread whose methods are listed. With neither `wanted` nor `chosen`, all threads' methods are listed. */
    const char *wanted; /* by name or tid, until such a thread is found */
    uint64_t chosen;
    int step; /* rows by which to move the choice */
} rbl_live_view;

bool rbl_live_order_parse(const char *name, rbl_live_order *out);

/* Updates the view's choice of thread, and writes at most its `rows` lines. */
void rbl_live_text(const rbl_profile *profile, rbl_live_view *view, rbl_out *out);

#endif
