/* Reads who holds the Mutex or Monitor whose method a thread is running. Signal-safe. */
#ifndef RBL_VM_RUBY_LOCKS_H
#define RBL_VM_RUBY_LOCKS_H

#include "vm/stack_walker.h"

typedef struct {
    bool in_lock;    /* the receiver of the thread's top frame is a Mutex or a Monitor */
    rbl_addr holder; /* the other thread that holds it, or 0. The caller must check that it is a thread that it knows */
} rbl_vm_lock;

rbl_vm_lock rbl_vm_lock_of(const rbl_vm *vm, rbl_addr thread);

#endif
