/* Sums a profile's raises by class and line. */
#ifndef RBL_ANALYSIS_RAISE_TOTALS_H
#define RBL_ANALYSIS_RAISE_TOTALS_H

#include "profile/profile.h"

typedef struct {
    rbl_string_id class_name;
    rbl_frame_id frame; /* the innermost Ruby line that is not built into Ruby; 0 if there is none */
    int64_t count;
} rbl_raise_total;

typedef RBL_VEC(rbl_raise_total) rbl_raise_totals;

/* Fills an empty `rows`, by falling count. The caller frees it. False when memory runs out. */
bool rbl_total_raises(const rbl_profile *profile, rbl_raise_totals *rows);

#endif
