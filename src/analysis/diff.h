/* Compares two profiles by the share that each name has in them. docs/reports.md gives the test of significance. */
#ifndef RBL_ANALYSIS_DIFF_H
#define RBL_ANALYSIS_DIFF_H

#include "profile/profile.h"

typedef enum { RBL_BEFORE, RBL_AFTER, RBL_SIDES } rbl_side;

typedef struct {
    int64_t weights[RBL_SIDES];
    double rise; /* of its share, as a fraction; below 0 for a fall */
    bool significant;
} rbl_shift;

typedef struct {
    rbl_function_id function; /* in `merged` */
    rbl_shift self, total;
} rbl_change;

/* Zeroed at first; its holder frees it with rbl_diff_free. */
typedef struct {
    /* A thread for each side, and a function for each name. A sample's length is its weight. */
    rbl_profile merged;
    rbl_mode mode;
    int64_t weights[RBL_SIDES], samples[RBL_SIDES];
    double deviations;           /* standard errors by which a significant share has moved */
    RBL_VEC(rbl_change) changes; /* the greatest first */
} rbl_diff;

/* False when memory runs out. */
bool rbl_diff_build(rbl_diff *diff, const rbl_profile *before, const rbl_profile *after);
void rbl_diff_free(rbl_diff *diff);

rbl_shift rbl_diff_judge(const rbl_diff *diff, int64_t before, int64_t after);

/* The most that noise could move a share, as a fraction. */
double rbl_diff_noise(const rbl_diff *diff);

/* The greater of the significant rises of the self and total shares, or 0. */
double rbl_change_rise(const rbl_change *change);

#endif
