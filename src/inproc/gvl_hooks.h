/* Follows each change of the GVL through the VM's hooks, from Ruby 3.2. */
#ifndef RBL_INPROC_GVL_HOOKS_H
#define RBL_INPROC_GVL_HOOKS_H

#include "inproc/thread_registry.h"

/* Call these with the GVL, and without our locks. */
void rbl_hooks_install(void);
void rbl_hooks_remove(void);

/* Records a thread that already held its GVL when the hooks were installed. */
void rbl_hooks_note_holder(rbl_inproc_thread *thread);

/* In a forked child, marks the installed hook as one that must not be removed. */
void rbl_hooks_inherit(void);

#endif
