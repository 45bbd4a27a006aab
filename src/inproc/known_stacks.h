/* Remembers digests of the stacks that were read while they stood still. A read of a running thread may be torn, but
 * one that equals such a stack is a stack that happened. Both tables map directly, so a collision only forgets.
 * Signal-safe. */
#ifndef RBL_INPROC_KNOWN_STACKS_H
#define RBL_INPROC_KNOWN_STACKS_H

#include "vm/stack_walker.h"

/* Of the frames and their lines, but for the line of the top frame. Never 0. */
uint64_t rbl_stack_digest(const rbl_vm_walk *walk);

void rbl_known_stacks_add(uint64_t digest);
bool rbl_known_stacks_have(uint64_t digest);

/* Counts a read that is not known, and says whether the thread should be stopped at a safe point to learn its stack. A
 * read that stays unknown after many such stops is probably torn, so they become rare. For one thread only. */
bool rbl_known_stacks_should_learn(uint64_t digest);

#endif
