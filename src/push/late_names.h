/* A router may name a request only at its end, which can be in a later segment than some of its samples. */
#ifndef RBL_PUSH_LATE_NAMES_H
#define RBL_PUSH_LATE_NAMES_H

#include "profile/profile.h"

typedef enum {
    RBL_NAMES_KEPT,
    RBL_NAMES_CHANGED,
    RBL_NAMES_AWAITED, /* the segment has just ended, and its process may yet write a name */
    RBL_NAMES_NO_MEMORY,
} rbl_late_names;

/* `profile` holds the segment at `path`, and is not finished. Each request that is open at its end, under the name that
 * it began with, gets the name that the next segments of its process have for it. */
rbl_late_names rbl_find_late_names(rbl_profile *profile, const char *path);

#endif
