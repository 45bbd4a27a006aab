/* --app-only: shortens stacks to the app's frames, and the first frame of each run of frames in a gem. */
#ifndef RBL_ANALYSIS_APP_ONLY_H
#define RBL_ANALYSIS_APP_ONLY_H

#include "profile/profile.h"

/* A gem's run includes the C and standard library frames that it calls; where the app calls those, they form their own
 * run. GC, system calls and frames of unknown origin stay. No weight changes. Call at most once for a profile, and
 * after any other filter. False when memory runs out. */
bool rbl_profile_app_only(rbl_profile *profile);

#endif
