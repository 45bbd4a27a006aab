/* What every engine adds to the stacks that it reads: synthetic frames, and numbers for fibers. Not signal-safe. */
#ifndef RBL_RECORD_SYNTHETIC_FRAMES_H
#define RBL_RECORD_SYNTHETIC_FRAMES_H

#include "base/hash_map.h"
#include "profile/tables.h"

/* `(lost)` on top of what is known of a stack, which may be nothing. */
rbl_stack_id rbl_push_lost(rbl_tables *tables, rbl_stack_id stack);

/* `(rblens)`, for a stack that has no frames but the profiler's own, which are hidden. */
rbl_stack_id rbl_own_stack(rbl_tables *tables);

/* `(garbage collection)`, then `phase` as the leaf unless that is NULL. */
rbl_stack_id rbl_push_gc(rbl_tables *tables, rbl_stack_id stack, const char *phase);

/* Zeroed at first; its holder frees the map. */
typedef struct {
    rbl_map numbers;
    uint32_t last;
} rbl_fibers;

/* The number for an execution context; 0 for none, which is a thread's root fiber. */
uint32_t rbl_fiber_number(rbl_fibers *fibers, uint64_t context);

/* The fiber has ended, so the next one with its context gets a new number. */
void rbl_fiber_forget(rbl_fibers *fibers, uint64_t context);

#endif
