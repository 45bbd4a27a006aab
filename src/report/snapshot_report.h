/* Prints a snapshot: a profile with one sample for each thread. */
#ifndef RBL_REPORT_SNAPSHOT_REPORT_H
#define RBL_REPORT_SNAPSHOT_REPORT_H

#include "base/output_stream.h"
#include "profile/profile.h"

/* Threads with the same state and stack share one entry. False when memory runs out. */
bool rbl_stacks_text(const rbl_profile *profile, bool colour, rbl_out *out);

void rbl_stacks_json(const rbl_profile *profile, rbl_out *out);

#endif
