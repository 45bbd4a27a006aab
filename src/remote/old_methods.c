#include "remote/old_methods.h"

static size_t slot_of(rbl_addr method) {
    return rbl_mix(method) % RBL_OLD_METHOD_SLOTS;
}

static bool is_known(const rbl_old_methods *methods, rbl_addr method) {
    return methods->slots[slot_of(method)].method == method && methods->slots[slot_of(method)].era == methods->era;
}

void rbl_old_methods_add(rbl_old_methods *methods, rbl_addr method) {
    if (!method || is_known(methods, method)) return;
    uint64_t old = (uint64_t)methods->vm->layout->old_flags;
    uint64_t flags = rbl_vm_flags(methods->vm, method);
    if ((flags & old) != old) return;
    methods->slots[slot_of(method)].method = method;
    methods->slots[slot_of(method)].flags = (uint32_t)flags;
    methods->slots[slot_of(method)].era = methods->era;
}

static bool read_memory(void *context, rbl_addr address, void *out, size_t len) {
    const rbl_old_methods *methods = context;
    if (address - methods->stack_start < methods->stack_size || len != RBL_WORD || !is_known(methods, address))
        return rbl_vm_read(methods->vm, address, out, len);
    uint64_t flags = methods->slots[slot_of(address)].flags;
    memcpy(out, &flags, sizeof flags);
    return true;
}

rbl_vm rbl_old_methods_vm(rbl_old_methods *methods, const rbl_vm_stack *stack) {
    rbl_vm vm = *methods->vm;
    methods->stack_start = rbl_vm_word(&vm, stack->ec, vm.layout->ec_stack);
    methods->stack_size = stack->root - methods->stack_start;
    vm.read = read_memory;
    vm.context = methods;
    return vm;
}
