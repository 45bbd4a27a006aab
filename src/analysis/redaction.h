/* Takes out of a filtered profile the names that only the removed work had, for an export that may be shared. */
#ifndef RBL_ANALYSIS_REDACTION_H
#define RBL_ANALYSIS_REDACTION_H

#include "profile/profile.h"

#define RBL_NAME_FILTERED "(filtered out)"

/* Filters keep the holders of the GVL and of locks, and threads that have no work left. Here such a thread, and each
 * stack that no remaining sample has, becomes RBL_NAME_FILTERED, and such labels go. Times stay as they are. False when
 * memory runs out. */
bool rbl_profile_redact(rbl_profile *profile);

#endif
