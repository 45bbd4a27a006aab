/* Distinguishes a thread that is blocked in the app's work from one that waits for work. */
#ifndef RBL_PROFILE_STUCK_THREADS_H
#define RBL_PROFILE_STUCK_THREADS_H

#include "profile/profile.h"

/* By stack. Zeroed at first; its holder frees it with RBL_VEC_FREE. */
typedef RBL_VEC(bool) rbl_stuck_stacks;

/* Says for each stack whether a thread that is idle in it is stuck: it waits for a lock; or it is in app code that a
 * gem called, such as a request or a job; or the app's own code waits for I/O, or sleeps in a method. False when memory
 * runs out. */
bool rbl_stuck_stacks_find(const rbl_tables *tables, rbl_stuck_stacks *out);

/* Sets each thread's `stuck`, from its samples and the waits for its locks between two times. False when memory runs
 * out. */
bool rbl_profile_find_stuck(rbl_profile *profile, int64_t from, int64_t to);

#endif
