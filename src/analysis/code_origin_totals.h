/* Sums weights by the origin of the code: the app, each gem, the standard library, C and the GC. */
#ifndef RBL_ANALYSIS_CODE_ORIGIN_TOTALS_H
#define RBL_ANALYSIS_CODE_ORIGIN_TOTALS_H

#include "analysis/app_frames.h"
#include "profile/profile.h"

typedef struct {
    rbl_code_origin origin;
    int64_t self; /* of the samples whose leaf frame has this origin */
    /* Of the samples in which this origin has the app's innermost frame, or a frame nearer the leaf. So a server that
     * calls the app is not charged with the app's time, but a gem is charged with the C that it calls. */
    int64_t total;
    rbl_frame_id entry; /* the app's line that led to most of `total`; 0 for the app itself, or if there is none */
    int64_t entry_weight;
} rbl_origin_total;

typedef struct {
    rbl_origin_total *items; /* by falling self, then by falling total */
    size_t len, cap;
    int64_t weight;
} rbl_origin_totals;

/* Fills `groups`, which is zeroed and which the caller frees, from the samples whose state has its bit in `states`.
 * False when memory runs out. */
bool rbl_total_by_origin(const rbl_profile *profile, const rbl_app_frames *app_frames, uint32_t thread, unsigned states,
                         rbl_origin_totals *groups);

#endif
