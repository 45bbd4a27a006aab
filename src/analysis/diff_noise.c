#include "analysis/diff_noise.h"

#include <math.h>

#define FALSE_ALARMS 0.01
/* Sides whose nearest values are this many times apart differ, however few values there are. */
#define CLEAR_GAP 1.5

/* Bonferroni's correction, by bisection. */
double rbl_deviations_for(size_t tests) {
    double low = 0;
    double high = 10;
    for (int i = 0; i < 40; i++) {
        double middle = (low + high) / 2;
        *(erfc(middle / sqrt(2)) * (double)tests > FALSE_ALARMS ? &low : &high) = middle;
    }
    return high;
}

void rbl_spread_add(rbl_spread *spread, double value) {
    spread->least = spread->count > 0 ? fmin(spread->least, value) : value;
    spread->most = fmax(spread->most, value);
    spread->count++;
    spread->sum += value;
    spread->squares += value * value;
}

static double variance_of(const rbl_spread *spread) {
    return fmax(spread->squares - spread->sum * spread->sum / spread->count, 0) / (spread->count - 1);
}

/* Student's t. A side with one value is taken to vary as the other does. */
double rbl_spread_margin(const rbl_spread spreads[RBL_SIDES]) {
    double freedom = spreads[RBL_BEFORE].count + spreads[RBL_AFTER].count - 2;
    if (freedom < 1 || spreads[RBL_BEFORE].count < 1 || spreads[RBL_AFTER].count < 1) return 0;
    double variance = 0;
    for (rbl_side side = 0; side < RBL_SIDES; side++)
        variance += variance_of(&spreads[spreads[side].count > 1 ? side : !side]) / spreads[side].count;
    double t = 1.96 + 2.4 / freedom + 3 / (freedom * freedom); /* the first terms of its series */
    return t * sqrt(variance);
}

bool rbl_spread_confirms(const rbl_spread spreads[RBL_SIDES], double rise) {
    rbl_side dearer = rbl_dearer_side(rise);
    return fabs(rise) > rbl_spread_margin(spreads) || spreads[dearer].least > CLEAR_GAP * spreads[!dearer].most;
}

bool rbl_diff_is_change(const rbl_diff *diff, double expected, double after, double variance) {
    double drift = diff->drift * fmin(expected, after);
    return fabs(after - expected) > sqrt(drift * drift + diff->deviations * diff->deviations * fmax(variance, 0));
}

bool rbl_diff_costs_differ(const rbl_diff *diff, const double costs[RBL_SIDES], double cpu_before) {
    double variance = 0;
    for (rbl_side side = 0; side < RBL_SIDES; side++)
        variance += costs[side] * diff->sides[side].interval * diff->sides[side].scale;
    return rbl_diff_is_change(diff, costs[RBL_BEFORE] + (diff->machine - 1) * cpu_before, costs[RBL_AFTER], variance);
}
