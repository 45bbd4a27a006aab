/* The sentences and figures of a comparison, which all of its formats share. */
#ifndef RBL_REPORT_DIFF_SUMMARY_H
#define RBL_REPORT_DIFF_SUMMARY_H

#include "analysis/diff.h"
#include "report/text_format.h"

/* Appends lines of printable text: the verdict, advice if it is unsure, the two sides, and the corrections for CPU wait
 * and machine speed. False when memory runs out. */
bool rbl_diff_summary(const rbl_diff *diff, rbl_buf *lines);

const char *rbl_verdict_name(rbl_verdict verdict);

rbl_formatted rbl_format_cost(rbl_mode mode, double cost);       /* 1.25s, 12,345, 0.5 */
rbl_formatted rbl_format_difference(rbl_mode mode, double rise); /* +1.25s, -12 */

/* "new" or "gone" for a change whose method is on one side only, else NULL. */
const char *rbl_change_presence(const rbl_change *change);

/* A line in one side's profile. Its texts are empty for frame 0. */
typedef struct {
    rbl_text method; /* for a block, the enclosing method */
    rbl_text file, short_file;
    int32_t line;
} rbl_diff_place;

rbl_diff_place rbl_diff_place_of(const rbl_diff *diff, rbl_side side, rbl_frame_id frame);

#endif
