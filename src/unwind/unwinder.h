/* Unwinds a native stack from copied registers and a copy of the stack. It needs no frame pointers. */
#ifndef RBL_UNWIND_UNWINDER_H
#define RBL_UNWIND_UNWINDER_H

#include "unwind/pc_cache.h"

enum { RBL_MAX_NATIVE_FRAMES = 1 << 16 };

/* Zeroed at first; its owner frees `pcs`. */
typedef struct {
    rbl_ids pcs;  /* indexes into the pc cache, leaf first */
    uint64_t era; /* the pc cache's era, in which `pcs` is valid */
    bool whole;   /* it reached the root */
    rbl_addr top; /* the end of the last frame */
} rbl_trace;

void rbl_unwind(rbl_pc_cache *cache, const rbl_native_stack *stack, rbl_trace *out);

typedef enum { RBL_OWNER_UNKNOWN, RBL_OWNER_RUBY, RBL_OWNER_LIBRARY } rbl_thread_owner;

/* Tells from a thread's native stack whether Ruby or a library started it. rblens's own threads count as Ruby's. */
rbl_thread_owner rbl_trace_owner(const rbl_pc_cache *cache, const rbl_trace *trace);

#endif
