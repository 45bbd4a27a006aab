#include "vm/stack_walker.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* A VM stack is 1 MiB unless RUBY_THREAD_VM_STACK_SIZE says otherwise. */
#define MAX_STACK_WORDS (UINT64_C(1) << 28)

enum { MAX_ENV_CHAIN = 1 << 14, ROOT_FRAMES = RBL_MAX_FRAMES / 2, ENV_TAG = 3, NEAR_TOP = 12 };

bool rbl_vm_stack_of(const rbl_vm *vm, rbl_addr thread, rbl_vm_stack *out) {
    return rbl_vm_stack_of_context(vm, rbl_vm_word(vm, thread, vm->layout->th_ec), out);
}

bool rbl_vm_stack_of_context(const rbl_vm *vm, rbl_addr ec, rbl_vm_stack *out) {
    const rbl_layout *layout = vm->layout;
    rbl_addr base = rbl_vm_word(vm, ec, layout->ec_stack);
    uint64_t words = rbl_vm_word(vm, ec, layout->ec_stack_words);
    *out = (rbl_vm_stack){.ec = ec,
                          .root = base + words * RBL_WORD - (uint64_t)layout->cfp_size,
                          .top = rbl_vm_word(vm, ec, layout->ec_cfp)};
    return base && words <= MAX_STACK_WORDS && out->top >= base && out->top <= out->root &&
           (out->root - out->top) % (uint64_t)layout->cfp_size == 0;
}

rbl_addr rbl_vm_caller_of_receiver(const rbl_vm *vm, const rbl_vm_stack *stack, rbl_addr receiver) {
    uint64_t size = (uint64_t)vm->layout->cfp_size;
    rbl_addr caller = 0;
    rbl_addr cfp = stack->top;
    for (int count = 0; count < NEAR_TOP && cfp < stack->root; count++, cfp += size) {
        if (rbl_vm_receiver(vm, cfp) == receiver) {
            caller = cfp + size;
        } else if (caller) {
            break;
        }
    }
    return caller;
}

ALWAYS_INLINE rbl_addr zjit_return(const rbl_vm *vm, rbl_addr cfp) {
    return rbl_vm_has_jit_frames(vm) ? rbl_vm_word(vm, cfp, vm->layout->cfp_jit_return) : 0;
}

static rbl_addr slot_below(rbl_addr jit_return) {
    return jit_return > RBL_ZJIT_C_FRAME ? jit_return - RBL_WORD : 0;
}

rbl_addr rbl_vm_jit_frame_slot(const rbl_vm *vm, rbl_addr cfp) {
    return slot_below(zjit_return(vm, cfp));
}

/* Fills in only the pc and the iseq. */
ALWAYS_INLINE rbl_vm_raw_frame read_position(const rbl_vm *vm, const rbl_layout *layout, rbl_addr cfp) {
    rbl_addr jit_return = zjit_return(vm, cfp);
    rbl_addr holder = jit_return ? rbl_vm_word(vm, slot_below(jit_return), 0) : cfp;
    return (rbl_vm_raw_frame){.pc = rbl_vm_word(vm, holder, jit_return ? layout->jit_frame_pc : layout->cfp_pc),
                              .iseq = rbl_vm_word(vm, holder, jit_return ? layout->jit_frame_iseq : layout->cfp_iseq)};
}

ALWAYS_INLINE rbl_vm_raw_frame read_raw(const rbl_vm *vm, const rbl_layout *layout, rbl_addr cfp) {
    rbl_addr ep = rbl_vm_word(vm, cfp, layout->cfp_ep);
    rbl_vm_raw_frame raw = read_position(vm, layout, cfp);
    raw.method_slot = rbl_vm_word(vm, ep, RBL_ENV_METHOD);
    raw.parent_slot = rbl_vm_word(vm, ep, RBL_ENV_PARENT);
    return raw;
}

rbl_vm_raw_frame rbl_vm_raw_frame_at(const rbl_vm *vm, rbl_addr cfp) {
    return read_raw(vm, vm->layout, cfp);
}

ALWAYS_INLINE bool same_raw(const rbl_vm_raw_frame *a, const rbl_vm_raw_frame *b) {
    return ((a->pc ^ b->pc) | (a->iseq ^ b->iseq) | (a->method_slot ^ b->method_slot) |
            (a->parent_slot ^ b->parent_slot)) == 0;
}

ALWAYS_INLINE uint64_t own_word(rbl_addr base, int64_t offset) {
    uint64_t word = 0;
    memcpy(&word, rbl_pointer(base + (uint64_t)offset), sizeof word);
    return word;
}

/* The hottest loop of the in-process engine: a deep stack is nearly all unchanged. */
static uint32_t count_unchanged(const rbl_layout *layout, rbl_addr root, const rbl_vm_raw_frame *last, uint32_t limit) {
    const int64_t size = layout->cfp_size;
    const int64_t pc = layout->cfp_pc;
    const int64_t iseq = layout->cfp_iseq;
    const int64_t ep_offset = layout->cfp_ep;
    uint32_t count = 0;
    for (rbl_addr cfp = root - (uint64_t)size; count < limit; count++, cfp -= (uint64_t)size) {
        rbl_addr ep = own_word(cfp, ep_offset);
        rbl_vm_raw_frame raw = {own_word(cfp, pc), own_word(cfp, iseq), own_word(ep, RBL_ENV_METHOD),
                                own_word(ep, RBL_ENV_PARENT)};
        if (!same_raw(&raw, &last[count])) break;
    }
    return count;
}

/* A block's method is in the environment of the frame that holds it. False when the chain is torn. */
ALWAYS_INLINE bool find_method(const rbl_vm *vm, rbl_addr ep, rbl_addr *method) {
    for (int steps = 0; steps < MAX_ENV_CHAIN; steps++) {
        uint64_t flags = rbl_vm_word(vm, ep, 0);
        if (!(flags & 1)) return false;
        rbl_addr slot = rbl_vm_word(vm, ep, RBL_ENV_METHOD);
        bool local = flags & RBL_ENV_LOCAL;
        if (local && rbl_vm_is_imemo(vm, slot, RBL_IMEMO_SVAR)) slot = rbl_vm_word(vm, slot, RBL_SVAR_METHOD);
        *method = rbl_vm_is_imemo(vm, slot, RBL_IMEMO_METHOD) ? slot : 0;
        if (*method || local) return true;
        ep = rbl_vm_word(vm, ep, RBL_ENV_PARENT) & ~(uint64_t)ENV_TAG;
    }
    return false;
}

ALWAYS_INLINE bool classify(const rbl_vm *vm, rbl_addr cfp, const rbl_vm_raw_frame *raw, rbl_vm_frame *frame) {
    rbl_addr ep = rbl_vm_word(vm, cfp, vm->layout->cfp_ep);
    uint64_t flags = rbl_vm_word(vm, ep, 0);
    *frame = (rbl_vm_frame){0};
    switch (flags & RBL_FRAME_MAGIC_MASK) {
    case RBL_FRAME_IFUNC:
    case RBL_FRAME_OLD_DUMMY:
    case RBL_FRAME_DUMMY: return true;
    case RBL_FRAME_CFUNC: return raw->iseq == 0 && find_method(vm, ep, &frame->method) && frame->method;
    case RBL_FRAME_METHOD:
    case RBL_FRAME_BLOCK:
    case RBL_FRAME_CLASS:
    case RBL_FRAME_TOP:
    case RBL_FRAME_EVAL:
    case RBL_FRAME_OLD_RESCUE:
    case RBL_FRAME_RESCUE:
        if (flags & RBL_FRAME_C) return true;
        frame->iseq = raw->iseq;
        frame->pc = raw->pc;
        return raw->iseq && find_method(vm, ep, &frame->method);
    default: return false;
    }
}

ALWAYS_INLINE bool is_compiled(const rbl_vm *vm, rbl_addr cfp) {
    int32_t jit_return = vm->layout->cfp_jit_return;
    return (rbl_vm_runs_zjit(vm) || (jit_return >= 0 && rbl_vm_word(vm, cfp, jit_return))) &&
           read_position(vm, vm->layout, cfp).iseq;
}

bool rbl_vm_frame_is_compiled(const rbl_vm *vm, rbl_addr cfp) {
    return is_compiled(vm, cfp);
}

ALWAYS_INLINE rbl_addr leaf_pc(const rbl_vm *vm, const rbl_vm_stack *stack, rbl_addr pc) {
    if (is_compiled(vm, stack->top)) return stack->true_pc;
    return pc && stack->running ? pc | RBL_PC_RUNNING : pc;
}

ALWAYS_INLINE bool walk_stack(const rbl_vm *vm, const rbl_vm_stack *stack, rbl_addr top_pc, rbl_vm_walk *walk) {
    const rbl_layout *layout = vm->layout;
    uint64_t size = (uint64_t)layout->cfp_size;
    uint64_t total = (stack->root - stack->top) / size;
    uint32_t depth = total < RBL_MAX_FRAMES ? (uint32_t)total : RBL_MAX_FRAMES;
    uint64_t left_out = total - depth;
    uint32_t known = walk->depth;
    walk->depth = 0;
    atomic_signal_fence(memory_order_seq_cst);

    uint32_t kept = 0;
    if (!vm->read && depth > 0 && !rbl_vm_has_jit_frames(vm)) {
        uint32_t limit = (uint32_t)rbl_min(known, left_out ? ROOT_FRAMES : depth - 1);
        kept = count_unchanged(layout, stack->root, walk->raw, limit);
    }
    for (uint32_t i = kept; i < depth; i++) {
        bool gap = left_out && i == ROOT_FRAMES;
        rbl_addr cfp = stack->root - (i + 1 + (i > ROOT_FRAMES ? left_out : 0)) * size;
        rbl_vm_raw_frame raw = gap ? (rbl_vm_raw_frame){.pc = RBL_PC_TRUNCATED} : read_raw(vm, layout, cfp);
        if (cfp == stack->top && raw.iseq) raw.pc = leaf_pc(vm, stack, top_pc ? top_pc : raw.pc);
        if (i == kept && i < known && same_raw(&raw, &walk->raw[i])) {
            kept++;
            continue;
        }
        walk->raw[i] = raw;
        if (gap) {
            walk->frames[i] = (rbl_vm_frame){.pc = RBL_PC_TRUNCATED};
        } else if (!classify(vm, cfp, &raw, &walk->frames[i])) {
            return false;
        }
    }
    atomic_signal_fence(memory_order_seq_cst);
    walk->kept = kept;
    walk->depth = depth;
    return true;
}

/* Our own memory gets a copy of the walk from which the compiler can leave out every call through `read`. */
bool rbl_vm_walk_stack(const rbl_vm *vm, const rbl_vm_stack *stack, rbl_addr top_pc, rbl_vm_walk *walk) {
    if (vm->read) return walk_stack(vm, stack, top_pc, walk);
    rbl_vm own = *vm;
    own.read = NULL;
    return walk_stack(&own, stack, top_pc, walk);
}

void rbl_vm_walk_entries(const rbl_vm *vm, const rbl_vm_stack *stack, const rbl_vm_walk *walk, uint32_t known,
                         rbl_vm_entry *entries) {
    const rbl_layout *layout = vm->layout;
    for (uint32_t i = 0; i < walk->depth; i++) {
        const rbl_vm_frame *frame = &walk->frames[i];
        rbl_addr cfp = stack->root - (i + 1) * (uint64_t)layout->cfp_size;
        uint64_t flags = rbl_vm_word(vm, rbl_vm_word(vm, cfp, layout->cfp_ep), 0);
        entries[i].executes = frame->iseq && flags & RBL_FRAME_FINISH;
        if (frame->iseq || !frame->method) {
            bool block = (flags & RBL_FRAME_MAGIC_MASK) == RBL_FRAME_IFUNC;
            entries[i].function = block ? rbl_vm_word(vm, walk->raw[i].iseq, RBL_IFUNC_FUNCTION) : 0;
        } else if (i >= known) {
            entries[i].function =
                rbl_vm_word(vm, rbl_vm_word(vm, frame->method, layout->method_definition), RBL_DEFINITION_FUNCTION);
        }
    }
}

uint64_t rbl_vm_stack_signature(const rbl_vm *vm, const rbl_vm_stack *stack) {
    const rbl_layout *layout = vm->layout;
    uint64_t signature = stack->top;
    for (rbl_addr cfp = stack->top; cfp < stack->root; cfp += (uint64_t)layout->cfp_size) {
        signature = (signature << 7 | signature >> 57) + read_position(vm, layout, cfp).pc;
    }
    return signature;
}
