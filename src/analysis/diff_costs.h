/* Decides how much of each sample is the cost of the work: not waiting for a CPU, for another thread, or for work. */
#ifndef RBL_ANALYSIS_DIFF_COSTS_H
#define RBL_ANALYSIS_DIFF_COSTS_H

#include "analysis/diff_tree.h"

/* Fills each side's `counted`, `cost`, `cpu_wait`, `starved` and `interval`, `knows_cpu`, the samples of `merged`, and
 * the entries of `tree`. The units of work must have been found. False when memory runs out. */
bool rbl_diff_count_costs(rbl_diff *diff, rbl_diff_tree *tree);

#endif
