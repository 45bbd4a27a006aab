/* Appends one unfinished profile to another, with the same result as if its recordings had been read into that one.
 * It must hold no imported file. */
#ifndef RBL_PROFILE_PROFILE_MERGE_H
#define RBL_PROFILE_PROFILE_MERGE_H

#include "profile/profile.h"

/* False if their modes differ, or if together they might pass a limit. */
bool rbl_profile_can_merge(const rbl_profile *into, const rbl_profile *from);

/* `from` is then only fit to be freed. False when memory runs out. */
bool rbl_profile_merge(rbl_profile *into, rbl_profile *from);

#endif
