/* Compares the numbers of spans and raises, which do not depend on the machine's speed. */
#ifndef RBL_ANALYSIS_DIFF_COUNTS_H
#define RBL_ANALYSIS_DIFF_COUNTS_H

#include "analysis/diff_model.h"

/* Fills `counts` and `count`. The units of work must have been found. False when memory runs out. */
bool rbl_diff_compare_counts(rbl_diff *diff);

/* As a fraction, which is infinite for a count that was 0. */
double rbl_count_rise(const rbl_count_change *change);

#endif
