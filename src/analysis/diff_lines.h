/* Finds the lines of a change: in its method, in that method's caller, and in its callees. */
#ifndef RBL_ANALYSIS_DIFF_LINES_H
#define RBL_ANALYSIS_DIFF_LINES_H

#include "analysis/diff_tree.h"

/* Sets each change's `line`, `caller`, `callee` and `absent`. Call before the changes are sorted. False when memory
 * runs out. */
bool rbl_diff_locate_changes(rbl_diff *diff, const rbl_diff_tree *tree);

#endif
