/* A set of fibers that wait in a scheduler, and take turns. The caller holds the `drain` lock. */
#ifndef RBL_INPROC_WAITING_FIBERS_H
#define RBL_INPROC_WAITING_FIBERS_H

#include "base/hash_map.h"
#include "profile/tables.h"
#include "vm/ruby_threads.h"

typedef struct {
    rbl_vm_fiber fiber;
    uint32_t id, request;
    rbl_stack_id stack;
    rbl_labels_id labels;
} rbl_waiting_fiber;

/* A zeroed one is empty. */
typedef struct {
    RBL_VEC(rbl_waiting_fiber) lists[2]; /* those without labels, and those with */
    rbl_map by_context;                  /* to 2 * (index + 1) + its list; 1 once it is removed */
    size_t removed;                      /* since `by_context` was built */
    uint64_t turn;
} rbl_waiting_fibers;

/* Without memory, or past a bound, the fiber is left out. */
void rbl_waiting_fibers_add(rbl_waiting_fibers *fibers, rbl_waiting_fiber fiber);

/* Returns the fiber's request, or 0. */
uint32_t rbl_waiting_fibers_remove(rbl_waiting_fibers *fibers, rbl_addr ec);

/* How many fibers share the time. Those without labels, such as a server's idle connections, count only if no fiber has
 * labels. */
size_t rbl_waiting_fibers_count(const rbl_waiting_fibers *fibers);

/* The next such fiber, round-robin, or NULL. Valid until the next call. */
const rbl_waiting_fiber *rbl_waiting_fibers_next(rbl_waiting_fibers *fibers, bool (*is_open)(uint32_t request));

/* Call when `tables` has replaced `old`. */
void rbl_waiting_fibers_carry_over(rbl_waiting_fibers *fibers, rbl_tables *tables, const rbl_tables *old);

void rbl_waiting_fibers_free(rbl_waiting_fibers *fibers);

#endif
