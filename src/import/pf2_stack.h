/* pf2 has a Ruby stack and a native one for each sample, and its exports join them in an order that did not happen.
 * What is certain is kept: the Ruby frames, and under them the named C functions that the innermost entry to the VM
 * called. */
#ifndef RBL_IMPORT_PF2_STACK_H
#define RBL_IMPORT_PF2_STACK_H

#include "import/profile_builder.h"

#define RBL_PF2_NOTE                                                                                                   \
    "pf2 does not say which clock it used. These are wall times, without the long gaps that its cpu mode leaves."

/* Zeroed, it is the empty stack. */
typedef struct {
    rbl_stack_id stack, ruby;
    bool in_vm;
} rbl_pf2_stack;

/* Takes frames from the root on. */
rbl_pf2_stack rbl_pf2_push(rbl_builder *in, rbl_pf2_stack parent, rbl_frame_id frame);

#endif
