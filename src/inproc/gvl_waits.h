/* Counts who held the main Ractor's GVL while each thread waited for it. The holders' turns go into a ring, and a
 * waiter looks back over it once, as its wait ends or at a flush. It needs the hooks and a layout. */
#ifndef RBL_INPROC_GVL_WAITS_H
#define RBL_INPROC_GVL_WAITS_H

#include "inproc/thread_registry.h"

static inline bool rbl_gvl_waits_are_counted(void) {
    return rbl_engine.hooks && rbl_engine.vm.layout;
}

/* Forgets all turns, while no hook is at work. */
void rbl_gvl_waits_reset(void);

/* Only for the thread that has just taken the GVL, which thereby orders the calls. */
void rbl_gvl_waits_begin_hold(rbl_inproc_thread *thread, int64_t now);

/* If the thread is waiting, charges its wait up to `until` to the holders. The caller holds its lock. */
void rbl_gvl_waits_charge(rbl_inproc_thread *thread, int64_t until);

/* Hands what the thread was charged to every recorder. The caller holds `drain`, and the thread's lock if it lives. */
void rbl_gvl_waits_report(rbl_inproc_thread *thread);

#endif
