/* Finds the layout table for the Ruby that we run in, and checks it against the public API. */
#ifndef RBL_INPROC_LAYOUT_CHECK_H
#define RBL_INPROC_LAYOUT_CHECK_H

#include "vm/vm_memory.h"

/* Call with the GVL and the job installed, from the C method named `caller`, itself called from Ruby. The layout is
 * left NULL when no table fits. */
void rbl_layout_check(rbl_vm *vm, const char *caller);

#endif
