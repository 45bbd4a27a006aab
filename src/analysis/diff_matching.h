/* Matches the functions of two profiles, whose paths and lines may differ. */
#ifndef RBL_ANALYSIS_DIFF_MATCHING_H
#define RBL_ANALYSIS_DIFF_MATCHING_H

#include "analysis/diff_model.h"

/* Fills the tables of `merged`, `method_of`, `edited`, and each side's `methods`, `files` and `stacks`. `frames` gets,
 * for each side, the frame of `merged` for each of its own. False when memory runs out. */
bool rbl_diff_match(rbl_diff *diff, rbl_ids frames[RBL_SIDES]);

#endif
