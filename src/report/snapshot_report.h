/* Prints a snapshot: a profile with one sample for each thread. */
#ifndef RBL_REPORT_SNAPSHOT_REPORT_H
#define RBL_REPORT_SNAPSHOT_REPORT_H

#include "report/text_format.h"

/* Threads with the same state and stack share one entry. False when memory runs out. */
bool rbl_stacks_text(const rbl_profile *profile, bool colour, rbl_out *out);

/* The snapshots of one process or more, as one object. */
void rbl_stacks_json(const rbl_profile *profiles, size_t count, rbl_out *out);

/* The line that names the process. */
void rbl_snapshot_heading(const rbl_page *page);

/* The thread that holds the lock for which `waiter` waits, or NULL. */
const rbl_thread *rbl_snapshot_lock_holder(const rbl_profile *profile, const rbl_thread *waiter);

#endif
