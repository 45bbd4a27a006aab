/* Takes every thread's stack once, from a live process or a core. */
#ifndef RBL_REMOTE_SNAPSHOT_H
#define RBL_REMOTE_SNAPSHOT_H

#include "profile/profile.h"
#include "record/time_slice.h"
#include "remote/ruby_process.h"

/* Fills a zeroed profile with one process, and one sample for each of its threads. Its warnings say what is missing. */
rbl_status rbl_snapshot_take(rbl_target *target, bool nonblocking, rbl_native native, rbl_profile *profile,
                             rbl_error *error);

#endif
