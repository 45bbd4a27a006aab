/* Turns the VM's frames into the model's, naming each once. It holds no Ruby object: it remembers addresses, and
 * forgets them when told that the GC may reuse them. Not signal-safe. */
#ifndef RBL_VM_FRAME_RESOLVER_H
#define RBL_VM_FRAME_RESOLVER_H

#include "profile/tables.h"
#include "vm/stack_walker.h"

typedef struct rbl_resolver rbl_resolver;

/* Recognises the profiler's own frames, which are left out. */
typedef bool rbl_frame_filter(rbl_text name, rbl_text path);

/* `vm` and `tables` must outlive it; `hidden` may be NULL. NULL when memory runs out. */
rbl_resolver *rbl_resolver_new(const rbl_vm *vm, rbl_tables *tables, rbl_frame_filter *hidden);
void rbl_resolver_free(rbl_resolver *resolver);

/* Call when a GC has marked, before it frees anything. Pass `all` for a major GC, or when the tables were replaced. */
void rbl_resolver_forget(rbl_resolver *resolver, bool all);

/* A stack that is being resolved, frame by frame. A zeroed one is empty. */
typedef struct {
    rbl_stack_id stack;
    bool hiding;
} rbl_resolved;

/* Puts the frames on top of `at`, and stores the stack up to each in `stacks`. False when one cannot be named. */
bool rbl_resolver_push(rbl_resolver *resolver, const rbl_vm_frame *frames, size_t count, rbl_resolved *at,
                       rbl_resolved *stacks);

/* Fetches into the CPU's cache what pushing these frames will read from our own memory. Naming one frame is a chain of
 * cache misses, but those of many frames can overlap. It uses `frames` as scratch. */
void rbl_resolver_warm(rbl_resolver *resolver, const rbl_vm_frame **frames, size_t count);

#endif
