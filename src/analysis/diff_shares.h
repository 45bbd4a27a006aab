/* Each function's share of the two profiles of a comparison. */
#ifndef RBL_ANALYSIS_DIFF_SHARES_H
#define RBL_ANALYSIS_DIFF_SHARES_H

#include "analysis/diff_model.h"

/* Fills `functions`, and each side's `weight` and `samples`. `frames` is from rbl_diff_match. False when memory runs
 * out. */
bool rbl_diff_shares(rbl_diff *diff, const rbl_ids frames[RBL_SIDES]);

#endif
