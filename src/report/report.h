/* A profile in words and as JSON. Each function is false when memory runs out. */
#ifndef RBL_REPORT_REPORT_H
#define RBL_REPORT_REPORT_H

#include "base/output_stream.h"
#include "profile/profile.h"

typedef struct {
    size_t limit;     /* the most methods to list; 0 for the default */
    bool all_threads; /* unfold the threads that were idle throughout */
    bool colour;
} rbl_report_options;

/* The summary in plain words, then the hot methods. */
bool rbl_report_text(const rbl_profile *profile, const rbl_report_options *options, rbl_out *out);

/* The few lines with which `rblens record` ends. */
bool rbl_report_brief(const rbl_profile *profile, rbl_out *out);

/* The first finding's title on a line, and then its place: the app's line if it has one. Nothing without findings. */
bool rbl_report_chief_finding(const rbl_profile *profile, rbl_out *out);

bool rbl_report_json(const rbl_profile *profile, rbl_out *out);

#endif
