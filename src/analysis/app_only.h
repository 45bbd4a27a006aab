/* --app-only: shortens stacks to the app's frames, and the first frame of each stretch in a gem. */
#ifndef RBL_ANALYSIS_APP_ONLY_H
#define RBL_ANALYSIS_APP_ONLY_H

#include "profile/profile.h"

/* A gem's stretch includes the C and the standard library that it calls; where the app calls those, they are a stretch
 * of their own. GC, system calls and frames of unknown origin stay. No weight changes. At most once for a
 * profile, and after any other filter. False when memory runs out. */
bool rbl_profile_app_only(rbl_profile *profile);

#endif
