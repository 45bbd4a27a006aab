/* Under a fiber scheduler, tells the drain of each fiber that begins or ends a wait. See fiber_waits.h. */
#ifndef RBL_INPROC_FIBER_SWITCHES_H
#define RBL_INPROC_FIBER_SWITCHES_H

#include <stdbool.h>

/* Whether the calling thread has a fiber scheduler. With the GVL. */
bool rbl_thread_has_scheduler(void);

/* Call with the GVL when the calling thread has switched fibers, before its labels change; and when it has a new
 * scheduler, or a recording has begun. It does nothing without a scheduler. */
void rbl_fiber_switched(void);

#endif
