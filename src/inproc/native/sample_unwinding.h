/* Unwinds the copied native stacks, and merges them with the Ruby stacks. The caller holds the `drain` lock, and work
 * that opens a file must run on the unwinder thread. */
#ifndef RBL_INPROC_NATIVE_SAMPLE_UNWINDING_H
#define RBL_INPROC_NATIVE_SAMPLE_UNWINDING_H

#include "inproc/ring_messages.h"
#include "unwind/mixed_stack.h"

typedef struct {
    bool started;
    int directory; /* /proc/self */
    char *interpreter;
    rbl_pc_cache sites;
    rbl_library_list loads; /* the libraries when a blocked thread last forced a new reading of the maps */
    rbl_trace trace;        /* scratch */
    rbl_buf room;           /* scratch */
    /* By Ruby stack and activity: the whole stack that a CPU clock's signal last found there. */
    rbl_map busy[RBL_NATIVES];
    /* By Ruby stack and a function that it calls: the merged stack of that function's callers, as last seen. */
    rbl_map callers[RBL_NATIVES];
} rbl_unwinding_state;

extern rbl_unwinding_state rbl_unwinding;

void rbl_unwinding_unwind(const rbl_native_stack_message *message, rbl_trace *out);

/* Unwinds a blocked thread into the scratch trace. False if it ran meanwhile. `thread` is NULL for a foreign thread. */
bool rbl_unwinding_unwind_sleeper(uint32_t tid, const rbl_inproc_thread *thread);

/* Fills in a stack for each kind of native frames that a recording wants, and 0 for the others. */
void rbl_unwinding_merge(rbl_mixed_stack_input merging, rbl_stack_id out[RBL_NATIVES]);

/* Empties `busy` and `callers`. */
void rbl_unwinding_forget_stacks(void);

/* Copies merged stacks from the `old` tables to the new ones. */
void rbl_unwinding_carry_over(const rbl_tables *old, rbl_stack_id stacks[RBL_NATIVES]);

#endif
