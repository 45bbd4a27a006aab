/* Cuts a finished profile down to a range of time. Times keep their origin, so offsets mean the same afterwards. */
#ifndef RBL_ANALYSIS_TIME_WINDOW_H
#define RBL_ANALYSIS_TIME_WINDOW_H

#include "profile/profile.h"

/* Clips samples, events, requests, lifetimes and counters to [from, to), and scales their values by the part that is
 * left. A request that is clipped is no longer whole. It leaves the threads' `states` alone. False when memory runs
 * out. */
bool rbl_profile_clip(rbl_profile *profile, int64_t from, int64_t to);

#endif
