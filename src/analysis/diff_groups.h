/* Compares the cost of each gem, file, thread or value of a label: the rows of diff --by. */
#ifndef RBL_ANALYSIS_DIFF_GROUPS_H
#define RBL_ANALYSIS_DIFF_GROUPS_H

#include "analysis/diff_model.h"

/* Fills `groups` of a diff that was built with `by`, which is as for rbl_groups_find. False when memory runs out. */
bool rbl_diff_find_groups(rbl_diff *diff);

#endif
