/* Remembers the flags of old method entries. A walk checks the type of each frame's, which otherwise takes a system
 * call for each, and only a major GC can free one. */
#ifndef RBL_REMOTE_OLD_METHODS_H
#define RBL_REMOTE_OLD_METHODS_H

#include "vm/stack_walker.h"

enum { RBL_OLD_METHOD_SLOTS = 1 << 11 };

/* Set `vm`, and zero the rest. Direct-mapped. */
typedef struct {
    const rbl_vm *vm;
    rbl_addr stack_start, stack_size; /* most reads are there, and need no lookup */
    uint32_t era;
    struct {
        rbl_addr method;
        uint32_t flags, era;
    } slots[RBL_OLD_METHOD_SLOTS];
} rbl_old_methods;

/* Remembers `method` if it is old. */
void rbl_old_methods_add(rbl_old_methods *methods, rbl_addr method);

/* A VM for a walk of `stack`, whose reads of the remembered flags do not reach `methods->vm`. */
rbl_vm rbl_old_methods_vm(rbl_old_methods *methods, const rbl_vm_stack *stack);

/* Call after a major marking, and during a compaction. */
static inline void rbl_old_methods_forget(rbl_old_methods *methods) {
    methods->era++;
}

#endif
