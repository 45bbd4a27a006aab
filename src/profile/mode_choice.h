/* Reads a recording in a mode that the user chose: its own, the allocations that were recorded beside its time, or the
 * CPU time that wall mode keeps. */
#ifndef RBL_PROFILE_MODE_CHOICE_H
#define RBL_PROFILE_MODE_CHOICE_H

#include "base/error.h"
#include "profile/profile.h"

/* Call before anything is read. RBL_USAGE if `name` is not one mode. */
rbl_status rbl_profile_choose_mode(rbl_profile *profile, const char *name, rbl_error *error);

/* Call after all is read, and before rbl_profile_finish. It fails if the profile lacks the chosen mode. */
rbl_status rbl_profile_apply_mode(rbl_profile *profile, rbl_error *error);

#endif
