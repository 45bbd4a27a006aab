/* Estimates how much slower the machine was in the later profile, from the code that did not change. */
#ifndef RBL_ANALYSIS_DIFF_MACHINE_H
#define RBL_ANALYSIS_DIFF_MACHINE_H

#include "analysis/diff_tree.h"

/* The common ratio of CPU time, after to before, over the nodes that are in no change. It is 1 unless separate
 * parts of the program agree on it, and a machine could cause it. */
double rbl_diff_machine_factor(const rbl_diff *diff, const rbl_diff_tree *tree);

#endif
