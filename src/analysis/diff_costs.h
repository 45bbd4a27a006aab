/* Decides how much of each sample is the cost of the work: not waiting for a CPU, for another thread, or for work. */
#ifndef RBL_ANALYSIS_DIFF_COSTS_H
#define RBL_ANALYSIS_DIFF_COSTS_H

#include "analysis/diff_model.h"

/* Fills each side's `counted`, `cost`, `cpu_wait`, `starved` and `interval`, `knows_cpu`, and the samples of `merged`.
 * The units of work must have been found. False when memory runs out. */
bool rbl_diff_count_costs(rbl_diff *diff);

#endif
