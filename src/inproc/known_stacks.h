/* Digests of stacks that were read while they could not change. A read of a running thread may be torn, but one that
 * equals a known stack is a stack that really occurred. The tables are direct-mapped, so a collision only evicts an
 * entry. Signal-safe. */
#ifndef RBL_INPROC_KNOWN_STACKS_H
#define RBL_INPROC_KNOWN_STACKS_H

#include "vm/stack_walker.h"

/* A hash of the frames, their names and their pcs, except the top frame's pc. Never 0. Call it under the fault guard.
 */
uint64_t rbl_stack_digest(const rbl_vm *vm, const rbl_vm_walk *walk);

void rbl_known_stacks_add(uint64_t digest);
bool rbl_known_stacks_have(uint64_t digest);

/* Counts a read of an unknown stack, and says whether to interrupt the thread to read it at a safe point. A digest that
 * stays unknown is probably a torn read, so its interrupts back off exponentially. Only the worker may call this. */
bool rbl_known_stacks_should_learn(uint64_t digest);

#endif
