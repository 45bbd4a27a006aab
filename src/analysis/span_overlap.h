/* How much of each span its thread's samples cover. */
#ifndef RBL_ANALYSIS_SPAN_OVERLAP_H
#define RBL_ANALYSIS_SPAN_OVERLAP_H

#include "profile/profile.h"

/* The time that a sample counts for. */
typedef int64_t rbl_sample_extent(const void *context, const rbl_sample *sample);

/* The sampled time within each of the profile's spans, which the caller frees. A span without length lasts a
 * nanosecond. NULL when memory runs out. */
int64_t *rbl_sampled_in_spans(const rbl_profile *profile, rbl_sample_extent *extent, const void *context);

#endif
