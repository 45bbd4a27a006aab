/* Reads the VM's threads, its Ractors (before 3.0, the VM itself) and the GC's state. Every function is signal-safe. */
#ifndef RBL_VM_RUBY_THREADS_H
#define RBL_VM_RUBY_THREADS_H

#include "vm/stack_walker.h"

/* A longer list is taken to be torn. */
enum { RBL_MAX_LIST = 1 << 20 };

/* Goes through one of the VM's circular lists, which another thread may be changing. */
typedef struct {
    rbl_addr head, node;
    int64_t node_offset;
    uint32_t steps;
    bool backward; /* set it to begin at the newest item */
    bool torn;     /* the list changed on the way, so items may have been missed */
} rbl_vm_list;

rbl_vm_list rbl_vm_ractors(const rbl_vm *vm);
rbl_vm_list rbl_vm_ractor_threads(const rbl_vm *vm, rbl_addr ractor_addr);

/* The threads that queue for the Ractor's GVL. Empty in 2.5, which keeps no queue. */
rbl_vm_list rbl_vm_ractor_waiters(const rbl_vm *vm, rbl_addr ractor_addr);

/* The next item, or 0 at the end. */
rbl_addr rbl_vm_list_next(const rbl_vm *vm, rbl_vm_list *list);

/* Whether a thread is still in its Ractor's list. It may be false while a neighbour is added or removed. */
bool rbl_vm_thread_is_listed(const rbl_vm *vm, rbl_addr thread);

/* Whether a thread is in the queue for its GVL. The caller keeps the queue from changing. */
bool rbl_vm_thread_is_queued(const rbl_vm *vm, rbl_addr thread);

/* The thread that holds the Ractor's GVL, or 0. */
rbl_addr rbl_vm_ractor_holder(const rbl_vm *vm, rbl_addr ractor_addr);

typedef struct {
    rbl_addr object; /* its Thread */
    rbl_addr ractor_addr;
    uint64_t pthread; /* 0 while it has no native thread */
    uint32_t tid;     /* 0 without a native thread, and before 3.1 */
    uint32_t ractor;  /* 1 for the main one */
    bool main;
} rbl_vm_thread;

rbl_vm_thread rbl_vm_thread_at(const rbl_vm *vm, rbl_addr thread);

/* Whether a thread that does not hold the GVL has nothing else to wait for. */
bool rbl_vm_thread_is_runnable(const rbl_vm *vm, rbl_addr thread);

/* Whether `ec` belongs to the fiber that the thread began with. */
bool rbl_vm_is_root_fiber(const rbl_vm *vm, rbl_addr thread, rbl_addr ec);

/* Identifies a fiber. Both fields are 0 for a thread's root fiber. */
typedef struct {
    rbl_addr ec, root;
} rbl_vm_fiber;

static inline rbl_vm_fiber rbl_vm_fiber_of(const rbl_vm *vm, rbl_addr thread, const rbl_vm_stack *stack) {
    return rbl_vm_is_root_fiber(vm, thread, stack->ec) ? (rbl_vm_fiber){0} : (rbl_vm_fiber){stack->ec, stack->root};
}

typedef struct {
    bool running, marking, sweeping, minor;
    bool compacting; /* from the start of a collection that will move objects until they have moved */
    bool global;     /* it has stopped every Ractor to collect them all. It has no `marking` phase of its own. */
} rbl_vm_gc;

/* From 4.1 each Ractor collects its own objects, and rblens follows only the main Ractor's GC. Code and classes are
 * freed by that one until a second Ractor starts, and then only by a global GC, which any Ractor can run. */
static inline bool rbl_vm_has_local_gcs(const rbl_vm *vm) {
    return vm->layout->ractor_objspace >= 0;
}

/* The address of the pointer to the collector's struct. */
static inline rbl_addr rbl_vm_objspace_pointer(const rbl_vm *vm) {
    return rbl_vm_has_local_gcs(vm) ? vm->main_ractor + (rbl_addr)vm->layout->ractor_objspace
                                    : vm->address + (rbl_addr)vm->layout->vm_objspace;
}

static inline rbl_addr rbl_vm_objspace(const rbl_vm *vm) {
    return rbl_vm_word(vm, rbl_vm_objspace_pointer(vm), 0);
}

static inline uint64_t rbl_vm_gc_count(const rbl_vm *vm) {
    return rbl_vm_word(vm, rbl_vm_objspace(vm), vm->layout->gc_count);
}

rbl_vm_gc rbl_vm_gc_state(const rbl_vm *vm);

/* With several Ractors, whether this one is running the current GC. */
bool rbl_vm_ractor_collects(const rbl_vm *vm, rbl_addr ractor_addr);

#endif
