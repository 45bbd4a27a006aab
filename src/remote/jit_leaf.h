/* Finds the pc of a leaf frame that a JIT is running in another process: see vm/jit_pc.h. */
#ifndef RBL_REMOTE_JIT_LEAF_H
#define RBL_REMOTE_JIT_LEAF_H

#include "base/clock.h"
#include "remote/ptrace/thread_pause.h"
#include "remote/vm_stack_copy.h"
#include "vm/jit_pc.h"

/* Zeroed at first. */
typedef struct {
    rbl_vm_cpu cpu;
    rbl_retry search; /* for the JIT's code */
} rbl_jit_leaf;

/* Takes the top of the native stack: from a thread that is still paused, if it is needed; or from the kernel's copy. */
void rbl_jit_leaf_copy(rbl_jit_leaf *leaf, const rbl_target *target, const rbl_copy *copy, const rbl_stop *stop);
void rbl_jit_leaf_adopt(rbl_jit_leaf *leaf, const rbl_range *native_stack);

/* The pc of the compiled top frame `cfp` at that moment, or 0. `stop` is NULL if the thread was not stopped. */
rbl_addr rbl_jit_leaf_pc(rbl_jit_leaf *leaf, rbl_target *target, rbl_addr cfp, const rbl_stop *stop);

#endif
