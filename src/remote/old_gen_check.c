#include "remote/old_gen_check.h"

enum { MAX_ELDERS = 1 << 17, MAX_ENV_CHAIN = 1 << 14, ENV_TAG = 3 };

static void examine(rbl_elders *elders, const rbl_vm *vm, rbl_addr object) {
    uint64_t old = (uint64_t)vm->layout->old_flags;
    uint32_t found = object ? rbl_map_get(&elders->found, object) : 1;
    if (found > elders->latest) elders->latest = found;
    if (found) return;
    uint64_t flags = rbl_vm_flags(vm, object);
    bool elder = (flags & RBL_TYPE_MASK) == RBL_TYPE_IMEMO && (flags & old) == old;
    elders->young |= !elder || !RBL_VEC_PUSH(&elders->fresh, object);
}

/* An environment on the heap belongs to an object, which keeps all those around it. */
static void examine_frame(rbl_elders *elders, const rbl_vm *vm, rbl_addr cfp, rbl_addr base) {
    rbl_addr ep = rbl_vm_word(vm, cfp, vm->layout->cfp_ep);
    uint64_t flags = rbl_vm_word(vm, ep, 0);
    if (!(flags & RBL_FRAME_C)) examine(elders, vm, rbl_vm_word(vm, cfp, vm->layout->cfp_iseq));
    for (int steps = 0; steps < MAX_ENV_CHAIN && ep >= base && ep < cfp; steps++) {
        examine(elders, vm, rbl_vm_word(vm, ep, RBL_ENV_METHOD));
        if (rbl_vm_word(vm, ep, 0) & RBL_ENV_LOCAL) return;
        ep = rbl_vm_word(vm, ep, RBL_ENV_PARENT) & ~(uint64_t)ENV_TAG;
    }
    rbl_addr object = rbl_vm_word(vm, ep, RBL_ENV_OBJECT);
    elders->young |= !object;
    examine(elders, vm, object);
}

void rbl_elders_examine(rbl_elders *elders, const rbl_vm *vm, const rbl_vm_stack *stack, uint32_t known) {
    rbl_addr size = (rbl_addr)vm->layout->cfp_size;
    rbl_addr base = rbl_vm_word(vm, stack->ec, vm->layout->ec_stack);
    elders->fresh.len = elders->latest = 0;
    elders->young = false;
    for (rbl_addr cfp = stack->root - (known + 1) * size; cfp >= stack->top; cfp -= size) {
        examine_frame(elders, vm, cfp, base);
    }
}

bool rbl_elders_vouch(rbl_elders *elders, uint64_t then, uint64_t now) {
    if (elders->found.len > MAX_ELDERS) rbl_map_free(&elders->found);
    for (size_t i = 0; i < elders->fresh.len; i++)
        rbl_map_put(&elders->found, elders->fresh.items[i], (uint32_t)now + 1);
    uint64_t latest = elders->fresh.len ? now + 1 : elders->latest;
    elders->fresh.len = 0;
    return now < UINT32_MAX && !elders->young && latest <= then + 2;
}

void rbl_elders_forget(rbl_elders *elders) {
    rbl_map_free(&elders->found);
    RBL_VEC_FREE(&elders->fresh);
}
