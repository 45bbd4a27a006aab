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

/* `profile` holds the segment at `path`, and is not finished. Each request that is still open at the segment's end, and
 * still has its initial name, gets the name from its process's next segments. */
rbl_late_names rbl_find_late_names(rbl_profile *profile, const char *path);

#endif
