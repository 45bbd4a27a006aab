/* Reads who holds the Mutex or Monitor that a thread of another process waits for. */
#ifndef RBL_REMOTE_LOCK_OWNERS_H
#define RBL_REMOTE_LOCK_OWNERS_H

#include "remote/time_slice_builder.h"

/* NULL unless the waiter's last sample was in a method that takes a lock, and a known thread holds that lock now. */
const rbl_remote_thread *rbl_lock_owner_of(const rbl_thread_table *table, rbl_target *target,
                                           const rbl_remote_thread *waiter);

/* Tells the recorder the owner of each waiting thread's lock. If the owner has changed since the call at `previous`,
 * the old owner counts up to then, and the new one from an interval before `now`. */
void rbl_lock_owners_sample(rbl_slice_builder *builder, rbl_thread_table *table, int64_t previous, int64_t now);

#endif
