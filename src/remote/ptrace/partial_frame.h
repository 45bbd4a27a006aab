/* Tells whether the top frame of a stopped thread may be half pushed. Before 3.4 the VM can publish a frame before it
 * has filled it, and until then the frame shows whatever was last called at that depth: a call that never happened. */
#ifndef RBL_REMOTE_PTRACE_PARTIAL_FRAME_H
#define RBL_REMOTE_PTRACE_PARTIAL_FRAME_H

#include "remote/ptrace/stop_registers.h"
#include "vm/stack_walker.h"

/* `stop` is NULL for a thread that we did not stop ourselves. The frames below the top are right either way. */
bool rbl_top_frame_may_be_partial(const rbl_vm *vm, const rbl_vm_stack *stack, const rbl_stop *stop);

#endif
