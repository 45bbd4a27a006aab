/* Revalidates a table of live objects against Ruby's heap. While the FREEOBJ hook is off, an address can be reused
 * unnoticed. So the objects get object ids first, and afterwards only those with such an id are kept. Call these with
 * the GVL and no lock, while the NEWOBJ hook samples nothing. */
#ifndef RBL_INPROC_LIVE_OBJECT_CHECK_H
#define RBL_INPROC_LIVE_OBJECT_CHECK_H

#include "record/retained_summary.h"

/* Measures each object again, and drops entries that are not on the heap. Unless `last_id` is 0, also drops objects
 * without an id up to `last_id`. Returns how many were dropped for lack of memory. */
int64_t rbl_live_check_refresh(rbl_retained *retained, uint64_t last_id);

/* Gives each object an id. Call it right after a refresh. Returns how many were dropped because they cannot have an
 * id. */
int64_t rbl_live_check_identify(rbl_live_objects *live);

/* An id that is higher than all so far. */
uint64_t rbl_live_check_next_id(void);

#endif
