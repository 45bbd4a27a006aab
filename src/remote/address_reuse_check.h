/* Tells whether a stack that was copied before some minor GCs can still be named from the heap. A minor GC frees no old
 * object, nor anything that an old object refers to. An object that reuses a freed slot is old after two markings at
 * the soonest. So an object found old within one marking of the copy, or before it, is the object that was copied. */
#ifndef RBL_REMOTE_ADDRESS_REUSE_CHECK_H
#define RBL_REMOTE_ADDRESS_REUSE_CHECK_H

#include "base/hash_map.h"
#include "base/vector.h"
#include "vm/stack_walker.h"

/* Zeroed at first. */
typedef struct {
    rbl_map found; /* by address: the markings that had ended when it was first found old, + 1 */
    RBL_VEC(rbl_addr) fresh;
    uint32_t latest; /* the highest value in `found` among the examined objects */
    bool young;
} rbl_old_gen;

/* Checks the age of the objects of each frame, except the `known` frames at the root. */
void rbl_old_gen_examine(rbl_old_gen *old_gen, const rbl_vm *vm, const rbl_vm_stack *stack, uint32_t known);

/* Call after rbl_old_gen_examine, with the counts of ended markings at the copy and now; no major one may lie
 * between. */
bool rbl_old_gen_verify(rbl_old_gen *old_gen, uint64_t then, uint64_t now);

/* Call after a major marking. */
void rbl_old_gen_forget(rbl_old_gen *old_gen);

#endif
