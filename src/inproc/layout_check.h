/* Finds the layout table for the Ruby that we run in, and checks it against the public API. */
#ifndef RBL_INPROC_LAYOUT_CHECK_H
#define RBL_INPROC_LAYOUT_CHECK_H

#include "vm/vm_memory.h"

/* Call with the GVL and the job installed, from the C method named `caller`, itself called from Ruby. The layout is
 * left NULL when no table fits. */
void rbl_layout_check(rbl_vm *vm, const char *caller);

/* Gives `scan` each range of Ruby's static variables until it returns true: those that start as zero, or the others. */
typedef bool (*rbl_data_scan)(void *context, rbl_addr start, rbl_addr end);
bool rbl_layout_search_data(bool zeroed, rbl_data_scan scan, void *context);

#endif
