/* Follows each change of the GVL through the VM's hooks, from Ruby 3.2. */
#ifndef RBL_INPROC_GVL_HOOKS_H
#define RBL_INPROC_GVL_HOOKS_H

#include "inproc/thread_registry.h"

/* Call these with the GVL, and without our locks. */
void rbl_hooks_install(void);
void rbl_hooks_remove(void);

/* Records the threads that already held a GVL when the sampler started. */
void rbl_hooks_note_holders(void);

/* In a forked child, marks the installed hook as one that must not be removed. */
void rbl_hooks_inherit(void);

#endif
