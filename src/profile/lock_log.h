/* Who held the Mutex or Monitor that a thread waited for. */
#ifndef RBL_PROFILE_LOCK_LOG_H
#define RBL_PROFILE_LOCK_LOG_H

#include "profile/profile.h"

/* For rbl_profile_finish, once the samples are sorted and the threads named: fills in the rest of `profile->locks`.
 * False when memory runs out. */
bool rbl_lock_log_finish(rbl_profile *profile);

/* The waits of one of the profile's `threads`, by start. */
typedef struct {
    const rbl_lock_wait *items;
    size_t len;
} rbl_lock_waits;

rbl_lock_waits rbl_lock_waits_of(const rbl_profile *profile, const rbl_thread *thread);

/* The samples in `holds` of the log's thread `holder`, from the first that ends after `time`. */
rbl_samples rbl_lock_holds_from(const rbl_lock_log *log, uint32_t holder, int64_t time);

#endif
