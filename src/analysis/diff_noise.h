/* The statistics of a comparison. Nothing here allocates. */
#ifndef RBL_ANALYSIS_DIFF_NOISE_H
#define RBL_ANALYSIS_DIFF_NOISE_H

#include "analysis/diff_model.h"

/* The z-score at which `tests` two-sided tests together have a 1% chance of a false alarm. */
double rbl_deviations_for(size_t tests);

/* Running statistics of a cost or a count over one side's batches. Zeroed at first. */
typedef struct {
    double count, sum, squares, least, most;
} rbl_spread;

void rbl_spread_add(rbl_spread *spread, double value);

/* Half the width of the 95% confidence interval of the difference of the means; 0 if neither side has two values. */
double rbl_spread_margin(const rbl_spread spreads[RBL_SIDES]);

/* Whether a difference of `rise` between the sides is more than their batches differ among themselves. */
bool rbl_spread_confirms(const rbl_spread spreads[RBL_SIDES], double rise);

/* Whether two costs differ beyond drift and sampling noise. `expected` is the earlier cost, scaled to the later
 * machine's speed. */
bool rbl_diff_is_change(const rbl_diff *diff, double expected, double after, double variance);

/* The same for two costs of which only the sums are known. `cpu_before` is the part of the first that was on a CPU. */
bool rbl_diff_costs_differ(const rbl_diff *diff, const double costs[RBL_SIDES], double cpu_before);

#endif
