/* Tells whether a stack that was copied before some minor collections can still be named from the heap.
 *
 * Those free no old object, nor anything that one refers to. An object that has taken a freed one's place is old after
 * two markings at the soonest. So one that is found old within one marking of the copy, or before it, is the very
 * object that the copy meant. */
#ifndef RBL_REMOTE_OLD_GEN_CHECK_H
#define RBL_REMOTE_OLD_GEN_CHECK_H

#include "base/hash_map.h"
#include "base/vector.h"
#include "vm/stack_walker.h"

/* Zeroed at first. */
typedef struct {
    rbl_map found; /* by address: the markings that had ended when it was first found old, + 1 */
    RBL_VEC(rbl_addr) fresh;
    uint32_t latest; /* among the objects that were examined */
    bool young;
} rbl_old_gen;

/* Looks at the objects of each frame but the first `known`. */
void rbl_old_gen_examine(rbl_old_gen *old_gen, const rbl_vm *vm, const rbl_vm_stack *stack, uint32_t known);

/* Call after that, with the markings that had ended at the copy and that have ended now. None may be a major one. */
bool rbl_old_gen_verify(rbl_old_gen *old_gen, uint64_t then, uint64_t now);

/* Call after a major marking. */
void rbl_old_gen_forget(rbl_old_gen *old_gen);

#endif
