/* Follows each change of the GVL through the VM's hooks, from Ruby 3.2. */
#ifndef RBL_INPROC_GVL_HOOKS_H
#define RBL_INPROC_GVL_HOOKS_H

#include "inproc/thread_registry.h"

/* Call these with the GVL, and without our locks. */
void rbl_hooks_install(void);
void rbl_hooks_remove(void);

/* Tells of a thread that held its GVL before the hooks were there to see it. */
void rbl_hooks_note_holder(rbl_inproc_thread *thread);

/* For a forked child. */
void rbl_hooks_inherit(void);

#endif
