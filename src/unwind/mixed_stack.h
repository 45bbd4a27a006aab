/* Makes one stack of a thread's Ruby frames and its native ones. docs/native.md gives the rules. */
#ifndef RBL_UNWIND_MIXED_STACK_H
#define RBL_UNWIND_MIXED_STACK_H

#include "unwind/unwinder.h"
#include "vm/frame_resolver.h"

typedef struct {
    const rbl_trace *trace; /* NULL when the native stack could not be had */
    /* For each control frame, root first: the Ruby frames up to it, and how it was entered. */
    const rbl_resolved *stacks;
    const rbl_vm_entry *entries;
    size_t depth;
    bool collecting;
    const char *phase; /* of the collection, or NULL */
    bool unfolded;     /* with the interpreter's plumbing */
    bool outer;        /* the thread has since gone on within the interpreter, so its last frames there mean nothing */
} rbl_mixed_stack_input;

/* If the two cannot be matched, it gives the Ruby frames, `(truncated)`, and the innermost native ones. */
rbl_stack_id rbl_mixed_stack_build(rbl_pc_cache *cache, const rbl_mixed_stack_input *input);

#endif
