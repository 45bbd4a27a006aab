/* For formats without a timeline: sums the samples that differ only in their times. */
#ifndef RBL_EXPORT_MERGED_SAMPLES_H
#define RBL_EXPORT_MERGED_SAMPLES_H

#include "profile/profile.h"

/* Fills `merged`, which is zeroed and which the caller frees, in order of first appearance. Those without weight are
 * left out. False when memory runs out. */
bool rbl_merge_samples(const rbl_profile *profile, rbl_sample_list *merged);

#endif
