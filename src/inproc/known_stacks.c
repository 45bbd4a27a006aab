#include "inproc/known_stacks.h"

enum { KNOWN_SLOTS = 1 << 13, UNKNOWN_SLOTS = 1 << 10, EAGER_READS = 4 };

static _Atomic uint64_t known[KNOWN_SLOTS];

static struct { uint32_t check, reads; } unknown[UNKNOWN_SLOTS];

uint64_t rbl_stack_digest(const rbl_vm_walk *walk) {
    uint64_t digest = walk->depth;
    for (uint32_t i = 0; i < walk->depth; i++) {
        const rbl_vm_frame *frame = &walk->frames[i];
        digest = rbl_mix(digest + frame->iseq + 3 * frame->method + (i + 1 < walk->depth ? frame->pc << 16 : 0));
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
