/* Sums what was in the heap at a retained profile's peak, by the line that made it. */
#ifndef RBL_ANALYSIS_PEAK_TOTALS_H
#define RBL_ANALYSIS_PEAK_TOTALS_H

#include "profile/profile.h"

typedef struct {
    rbl_frame_id frame; /* an rbl_site_frame */
    int64_t objects, bytes, garbage;
    int64_t kept;          /* the bytes from this line that were alive at the end */
    int64_t spike;         /* the bytes beyond those, without ordinary garbage */
    rbl_peak_row heaviest; /* of its stacks */
} rbl_peak_line;

/* Of the process whose peak was furthest above its end. Zeroed at first; its holder frees `lines`. */
typedef struct {
    RBL_VEC(rbl_peak_line) lines; /* by falling `spike`, then bytes; empty if the profile has no peak */
    int64_t time, bytes, kept, spike;
    uint32_t process;
} rbl_peak;

/* False when memory runs out. */
bool rbl_total_peak(const rbl_profile *profile, rbl_peak *peak);

#endif
