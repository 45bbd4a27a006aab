/* Prints a snapshot in short: the busy and the stuck threads by the app's frames, and the rest in one line. */
#ifndef RBL_REPORT_SNAPSHOT_SUMMARY_H
#define RBL_REPORT_SNAPSHOT_SUMMARY_H

#include "base/output_stream.h"
#include "profile/profile.h"

/* False when memory runs out. */
bool rbl_snapshot_summary(const rbl_profile *profile, bool colour, rbl_out *out);

#endif
