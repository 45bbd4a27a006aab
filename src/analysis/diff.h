/* Compares what the same work costs in two profiles, and gives a verdict. docs/internals/diff.md gives the method. */
#ifndef RBL_ANALYSIS_DIFF_H
#define RBL_ANALYSIS_DIFF_H

#include "analysis/diff_model.h"

/* The profiles must outlive the diff. False when memory runs out. */
bool rbl_diff_build(rbl_diff *diff, const rbl_profile *before, const rbl_profile *after);
void rbl_diff_free(rbl_diff *diff);

/* Whether the cost or a count rose by more than the fraction `limit`, beyond noise. */
bool rbl_diff_exceeds(const rbl_diff *diff, double limit);

#endif
