#include "remote/address_reuse_check.h"

enum { MAX_OLD_GEN = 1 << 17, MAX_ENV_CHAIN = 1 << 14, ENV_TAG = 3 };

static void examine(rbl_old_gen *old_gen, const rbl_vm *vm, rbl_addr object) {
    uint64_t old = (uint64_t)vm->layout->old_flags;
    uint32_t found = object ? rbl_map_get(&old_gen->found, object) : 1;
    if (found > old_gen->latest) old_gen->latest = found;
    if (found) return;
    uint64_t flags = rbl_vm_flags(vm, object);
    bool is_old = (flags & RBL_TYPE_MASK) == RBL_TYPE_IMEMO && (flags & old) == old;
    old_gen->young |= !is_old || !RBL_VEC_PUSH(&old_gen->fresh, object);
}

/* An environment on the heap belongs to an object, which keeps all its enclosing environments alive. */
static void examine_frame(rbl_old_gen *old_gen, const rbl_vm *vm, rbl_addr cfp, rbl_addr base) {
    rbl_addr ep = rbl_vm_word(vm, cfp, vm->layout->cfp_ep);
    uint64_t flags = rbl_vm_word(vm, ep, 0);
    if (!(flags & RBL_FRAME_C)) examine(old_gen, vm, rbl_vm_raw_frame_at(vm, cfp).iseq);
    for (int steps = 0; steps < MAX_ENV_CHAIN && ep >= base && ep < cfp; steps++) {
        examine(old_gen, vm, rbl_vm_word(vm, ep, RBL_ENV_METHOD));
        if (rbl_vm_word(vm, ep, 0) & RBL_ENV_LOCAL) return;
        ep = rbl_vm_word(vm, ep, RBL_ENV_PARENT) & ~(uint64_t)ENV_TAG;
    }
    rbl_addr object = rbl_vm_word(vm, ep, RBL_ENV_OBJECT);
    old_gen->young |= !object;
    examine(old_gen, vm, object);
}

void rbl_old_gen_examine(rbl_old_gen *old_gen, const rbl_vm *vm, const rbl_vm_stack *stack, uint32_t known) {
    rbl_addr size = (rbl_addr)vm->layout->cfp_size;
    rbl_addr base = rbl_vm_word(vm, stack->ec, vm->layout->ec_stack);
    old_gen->fresh.len = old_gen->latest = 0;
    old_gen->young = false;
    for (rbl_addr cfp = stack->root - (known + 1) * size; cfp >= stack->top; cfp -= size) {
        examine_frame(old_gen, vm, cfp, base);
    }
}

bool rbl_old_gen_verify(rbl_old_gen *old_gen, uint64_t then, uint64_t now) {
    if (old_gen->found.len > MAX_OLD_GEN) rbl_map_free(&old_gen->found);
    for (size_t i = 0; i < old_gen->fresh.len; i++)
        rbl_map_put(&old_gen->found, old_gen->fresh.items[i], (uint32_t)now + 1);
    uint64_t latest = old_gen->fresh.len ? now + 1 : old_gen->latest;
    old_gen->fresh.len = 0;
    return now < UINT32_MAX && !old_gen->young && latest <= then + 2;
}

void rbl_old_gen_forget(rbl_old_gen *old_gen) {
    rbl_map_free(&old_gen->found);
    RBL_VEC_FREE(&old_gen->fresh);
}
