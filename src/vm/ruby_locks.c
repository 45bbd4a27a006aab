#include "vm/ruby_locks.h"

/* struct RTypedData. Before 4.0 its second word is 1 to 3; from 4.0 that is the type, and a flag marks the object.
 * From 4.1 all are typed. */
enum {
    OLD_TYPE = 16,
    OLD_TYPED_FLAG = 24,
    OLD_EMBEDDED = 2,
    NEW_TYPE = 24,
    NEW_IS_TYPED = 1 << 6,
    NEW_EMBEDDED = 1,
};

/* Private to monitor.c and thread_sync.c. A mutex begins with its owner: a thread before 3.0, then a fiber, and from
 * 4.0 a fiber's serial number, followed by the fiber's thread. */
enum { MONITOR_MUTEX = 16, MUTEX_OWNER = 0, MUTEX_THREAD = 8 };

typedef struct {
    rbl_addr name, data;
} typed_data;

static bool is_since(const rbl_vm *vm, const char *version) {
    return !rbl_version_is_before(vm->layout->since, version);
}

static typed_data typed_data_of(const rbl_vm *vm, rbl_addr object) {
    uint64_t flags = rbl_vm_flags(vm, object);
    if ((flags & RBL_TYPE_MASK) != RBL_TYPE_DATA) return (typed_data){0};
    bool modern = is_since(vm, "4.0");
    uint64_t word = rbl_vm_word(vm, object, modern ? NEW_TYPE : OLD_TYPED_FLAG);
    bool typed = modern ? flags & NEW_IS_TYPED || is_since(vm, "4.1") : word >= 1 && word <= (1 | OLD_EMBEDDED);
    if (!typed) return (typed_data){0};
    rbl_addr type = modern ? word & ~(uint64_t)NEW_EMBEDDED : rbl_vm_word(vm, object, OLD_TYPE);
    bool embedded = word & (modern ? NEW_EMBEDDED : OLD_EMBEDDED);
    return (typed_data){rbl_vm_word(vm, type, 0),
                        embedded ? object + RBL_DATA_POINTER : rbl_vm_word(vm, object, RBL_DATA_POINTER)};
}

/* Reads no byte past the end of the type's name. */
static bool is_named(const rbl_vm *vm, typed_data object, const char *name) {
    for (size_t i = 0; i <= strlen(name); i++) {
        char byte = 0;
        if (!object.name || !rbl_vm_read(vm, object.name + i, &byte, 1) || byte != name[i]) return false;
    }
    return true;
}

/* A fiber's execution context lies within it, at the same offset as that of the waiter's fiber. */
static rbl_addr thread_of_fiber(const rbl_vm *vm, rbl_addr fiber, rbl_addr waiter_ec) {
    int32_t ec_fiber = vm->layout->ec_fiber;
    rbl_addr own = ec_fiber < 0 ? 0 : rbl_vm_word(vm, waiter_ec, ec_fiber);
    return own ? rbl_vm_word(vm, fiber + (waiter_ec - own), ec_fiber + RBL_THREAD_AFTER_FIBER) : 0;
}

rbl_vm_lock rbl_vm_lock_of(const rbl_vm *vm, rbl_addr thread) {
    rbl_vm_stack stack;
    if (!rbl_vm_stack_of(vm, thread, &stack) || stack.top == stack.root) return (rbl_vm_lock){0};
    typed_data lock = typed_data_of(vm, rbl_vm_receiver(vm, stack.top));
    if (is_named(vm, lock, "monitor")) lock = typed_data_of(vm, rbl_vm_word(vm, lock.data, MONITOR_MUTEX));
    if (!is_named(vm, lock, "mutex")) return (rbl_vm_lock){0};

    rbl_addr owner = rbl_vm_word(vm, lock.data, MUTEX_OWNER);
    if (owner && is_since(vm, "4.0")) {
        owner = rbl_vm_word(vm, lock.data, MUTEX_THREAD);
    } else if (owner && is_since(vm, "3.0")) {
        owner = thread_of_fiber(vm, owner, stack.ec);
    }
    return (rbl_vm_lock){.in_lock = true, .holder = owner == thread ? 0 : owner};
}
