/* Finds the Ruby methods that explain the difference between two profiles. */
#ifndef RBL_ANALYSIS_DIFF_CHANGES_H
#define RBL_ANALYSIS_DIFF_CHANGES_H

#include "analysis/diff_tree.h"

enum { RBL_MAX_CHANGES = 50 };

/* Fills `changes` anew for the diff's `machine` and `drift`, and marks their nodes. Sets `deviations`. False when
 * memory runs out. */
bool rbl_diff_find_changes(rbl_diff *diff, rbl_diff_tree *tree);

#endif
