#include "inproc/known_stacks.h"

enum { KNOWN_SLOTS = 1 << 13, UNKNOWN_SLOTS = 1 << 10, EAGER_READS = 4 };

static _Atomic uint64_t known[KNOWN_SLOTS];

static struct { uint32_t check, reads; } unknown[UNKNOWN_SLOTS];

/* A method that is defined later can get every address of one that was freed. */
static uint64_t name_key(const rbl_vm *vm, const rbl_vm_frame *frame) {
    const rbl_layout *layout = vm->layout;
    if (!frame->method) return rbl_vm_word(vm, rbl_vm_word(vm, frame->iseq, layout->iseq_body), layout->body_label);
    return rbl_vm_word(vm, rbl_vm_word(vm, frame->method, layout->method_definition), layout->definition_id) ^
           rbl_mix(rbl_vm_word(vm, frame->method, layout->method_owner));
}

/* Each address is mixed in alone: objects lie at even distances, so their sums collide. */
uint64_t rbl_stack_digest(const rbl_vm *vm, const rbl_vm_walk *walk) {
    uint64_t digest = walk->depth;
    for (uint32_t i = 0; i < walk->depth; i++) {
        const rbl_vm_frame *frame = &walk->frames[i];
        uint64_t key = rbl_mix(rbl_mix(name_key(vm, frame)) + frame->iseq);
        key = rbl_mix(key + frame->method) + (i + 1 < walk->depth ? frame->pc : 0);
        digest = rbl_mix(digest + key);
    }
    return digest | UINT64_C(1) << 63;
}

void rbl_known_stacks_add(uint64_t digest) {
    atomic_store_explicit(&known[digest % KNOWN_SLOTS], digest, memory_order_relaxed);
}

bool rbl_known_stacks_have(uint64_t digest) {
    return atomic_load_explicit(&known[digest % KNOWN_SLOTS], memory_order_relaxed) == digest;
}

bool rbl_known_stacks_should_learn(uint64_t digest) {
    size_t at = digest % UNKNOWN_SLOTS;
    if (unknown[at].check != (uint32_t)(digest >> 32)) unknown[at].reads = 0;
    unknown[at].check = (uint32_t)(digest >> 32);
    uint32_t reads = ++unknown[at].reads;
    return reads <= EAGER_READS || (reads & (reads - 1)) == 0;
}
