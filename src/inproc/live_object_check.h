/* Brings a table of live samples up to date from Ruby's heap. While the hook on freed objects is off, an address may
 * pass to another object unseen. So the objects get ids before that, and afterwards only those with such an id are
 * kept. Call these with the GVL and no lock, and with the hook on new objects off or idle. */
#ifndef RBL_INPROC_LIVE_OBJECT_CHECK_H
#define RBL_INPROC_LIVE_OBJECT_CHECK_H

#include "record/live_objects.h"

/* Measures each object anew, and drops what is not on the heap. Unless `last_id` is 0, also what has no id up to that.
 * Returns how many were dropped for want of memory. */
int64_t rbl_live_check_refresh(rbl_live_objects *live, uint64_t last_id);

/* Gives each object an id. Call it right after a refresh. Returns how many were dropped because they can have none. */
int64_t rbl_live_check_identify(rbl_live_objects *live);

/* An id that is higher than all so far. */
uint64_t rbl_live_check_next_id(void);

#endif
