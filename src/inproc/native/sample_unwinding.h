/* What the files of this directory share while native frames are wanted. It is under the drain's lock, and what opens a
 * file must also run on the unwinding thread. */
#ifndef RBL_INPROC_NATIVE_SAMPLE_UNWINDING_H
#define RBL_INPROC_NATIVE_SAMPLE_UNWINDING_H

#include "inproc/ring_messages.h"
#include "unwind/mixed_stack.h"

typedef struct {
    bool started;
    int directory; /* our own, in /proc */
    char *interpreter;
    rbl_pc_cache sites;
    rbl_library_list loads; /* when a sleeper last needed a newer list of regions */
    rbl_trace trace;        /* scratch */
    rbl_buf room;           /* and this */
    /* By Ruby stack and activity: the whole stack that a CPU clock's signal last found there. */
    rbl_map busy[RBL_NATIVES];
} rbl_unwinding_state;

extern rbl_unwinding_state rbl_unwinding;

void rbl_unwinding_unwind(const rbl_native_stack_message *message, rbl_trace *out);

/* Into the scratch trace. False unless the native thread slept throughout. `thread` is NULL for a library's. */
bool rbl_unwinding_unwind_sleeper(uint32_t tid, const rbl_inproc_thread *thread);

/* Fills in a stack for each kind of native frames that a recording wants, and 0 for the others. */
void rbl_unwinding_merge(rbl_mixed_stack_input merging, rbl_stack_id out[RBL_NATIVES]);

/* Moves such stacks to the new tables. */
void rbl_unwinding_carry_over(const rbl_tables *old, rbl_stack_id stacks[RBL_NATIVES]);

#endif
