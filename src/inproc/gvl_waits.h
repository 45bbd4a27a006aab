/* Counts which thread held the main Ractor's GVL while each other thread waited. Each hold is logged in a ring, which a
 * waiter reads when its wait ends or at a flush. Needs the GVL hooks and a layout. */
#ifndef RBL_INPROC_GVL_WAITS_H
#define RBL_INPROC_GVL_WAITS_H

#include "inproc/thread_registry.h"

static inline bool rbl_gvl_waits_are_counted(void) {
    return rbl_engine.hooks && rbl_engine.vm.layout;
}

/* Empties the log. No GVL hook may be running. */
void rbl_gvl_waits_reset(void);

/* Logs a new hold. Only the thread that has just acquired the GVL may call this, so the GVL serialises the calls. */
void rbl_gvl_waits_begin_hold(rbl_inproc_thread *thread, int64_t now);

/* If the thread is waiting, charges its wait up to `until` to the holders. The caller holds its lock. */
void rbl_gvl_waits_charge(rbl_inproc_thread *thread, int64_t until);

/* Gives the thread's wait totals to every recorder. The caller holds `drain`, and the thread's lock if it is live. */
void rbl_gvl_waits_report(rbl_inproc_thread *thread);

#endif
