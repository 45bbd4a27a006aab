/* Gives every recording the process's RSS and the counters of Ruby's heap over time. Ruby's counters may be read only
 * with the GVL, so its holders copy them, and the worker records the last copy. */
#ifndef RBL_INPROC_MEMORY_COUNTERS_H
#define RBL_INPROC_MEMORY_COUNTERS_H

#include "inproc/engine_state.h"

/* Finds which counters this Ruby's GC has. Call it once, with the GVL; it allocates. */
void rbl_memory_prepare(void);

/* Copy Ruby's counters: now, or if the worker has asked. With a GVL, and also inside the GC; they allocate nothing. */
void rbl_memory_copy(void);
void rbl_memory_on_safe_point(void);

/* How many objects the process has allocated; -1 if the GC does not say. In the same contexts. */
int64_t rbl_memory_allocated(void);

/* Gives a recording a reading at `time`, as it or its segment begins or ends. The caller holds the `drain` lock. */
void rbl_memory_record(const rbl_recording *recording, int64_t time);

/* While it is held, and a little longer, RSS is recorded as it was, so that a walk of the heap is not the program's
 * peak. Call it with no lock. */
void rbl_memory_hold_rss(bool held);

/* For the worker, which holds the `drain` lock. Returns when to call again at the latest. */
int64_t rbl_memory_poll(int64_t now);

#endif
