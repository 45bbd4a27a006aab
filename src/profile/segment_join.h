/* Joins the pieces into which one process's recording was cut, by rotation or by a change of interval. */
#ifndef RBL_PROFILE_SEGMENT_JOIN_H
#define RBL_PROFILE_SEGMENT_JOIN_H

#include "profile/profile.h"

/* Processes with the same fact "series" share their threads from now on. False when memory runs out. */
bool rbl_join_series(rbl_profile *profile);

#endif
