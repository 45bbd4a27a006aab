/* Merges a thread's Ruby frames and its native frames into one stack. */
#ifndef RBL_UNWIND_MIXED_STACK_H
#define RBL_UNWIND_MIXED_STACK_H

#include "unwind/unwinder.h"
#include "vm/frame_resolver.h"

typedef struct {
    const rbl_trace *trace; /* NULL when the native stack could not be read */
    /* For each control frame, root first: the Ruby frames up to it, and how it was entered. */
    const rbl_resolved *stacks;
    const rbl_vm_entry *entries;
    size_t depth;
    bool collecting;
    const char *phase; /* of the collection, or NULL */
    bool unfolded;     /* keep the interpreter's call dispatch frames */
    bool outer;        /* the thread kept running in the interpreter, so its innermost frames there are dropped */
} rbl_mixed_stack_input;

/* If the stacks cannot be matched, the result is the Ruby frames, `(truncated)`, and the innermost native frames. */
rbl_stack_id rbl_mixed_stack_build(rbl_pc_cache *cache, const rbl_mixed_stack_input *input);

#endif
