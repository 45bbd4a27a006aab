/* Rounds and formats weights for exports. */
#ifndef RBL_EXPORT_UNITS_H
#define RBL_EXPORT_UNITS_H

#include "base/clock.h"
#include "base/output_stream.h"
#include "profile/sample.h"

/* Turns a series of weights into whole units. Each result carries the remainder of those before it, so any run of
 * the series keeps its sum to within one unit. */
typedef struct {
    int64_t unit, sum;
} rbl_rounder;

/* To microseconds; objects stay as they are. */
static inline rbl_rounder rbl_rounder_for(rbl_mode mode) {
    return (rbl_rounder){.unit = rbl_mode_counts_objects(mode) ? 1 : RBL_US};
}

static inline int64_t rbl_rounder_next(rbl_rounder *rounder, int64_t weight) {
    int64_t before = (rounder->sum + rounder->unit / 2) / rounder->unit;
    rounder->sum += weight;
    return (rounder->sum + rounder->unit / 2) / rounder->unit - before;
}

/* For people: "1.25 s", "80 ms", "12 objects". */
void rbl_put_amount(rbl_out *out, int64_t weight, rbl_mode mode);

/* "12.5%". A share that is not zero is never written as zero. */
void rbl_put_share(rbl_out *out, int64_t part, int64_t whole);

/* "1.25 s (12.5%)". */
void rbl_put_cost(rbl_out *out, int64_t weight, int64_t whole, rbl_mode mode);

/* What the weights measure: "wall time", "allocations". */
const char *rbl_weight_name(rbl_mode mode);

#endif
