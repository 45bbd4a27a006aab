#include "remote/ptrace/partial_frame.h"

/* A frame push ends within LOOKAHEAD bytes of code after publishing its frame, or has by then set the pc. */
enum { LOOKAHEAD = 128, LONGEST_STORE = 12 };

enum { REX = 0x40, REX_WIDE = 0x08, REX_INDEX = 0x02, REX_BASE = 0x01, ESCAPE = 0x0F, VEX2 = 0xC5, VEX3 = 0xC4 };
enum { MOVE_REGISTER = 0x89, MOVE_CONSTANT = 0xC7, HAS_SIB = 4, NO_INDEX = 4, NO_BASE = 5, REGISTER_MODE = 3 };

typedef struct {
    rbl_addr address;
    size_t len;
} store_range;

static size_t vector_store_size(uint8_t opcode, size_t full) {
    if (opcode == 0x11 || opcode == 0x29 || opcode == 0x7F) return full;      /* movups, movaps, movdqu */
    return opcode == 0x13 || opcode == 0x17 || opcode == 0xD6 ? RBL_WORD : 0; /* movlps, movhps, movq */
}

/* What the x86-64 instruction at `code` would store to with these registers, if it is a plain store. */
static store_range x86_store_at(const uint8_t *code, const uint64_t *registers) {
    uint8_t rex = (*code & 0xF0) == REX ? *code++ : 0;
    size_t len = 0;
    if (*code == MOVE_REGISTER || *code == MOVE_CONSTANT) {
        len = rex & REX_WIDE ? RBL_WORD : 0;
    } else if (*code == ESCAPE) {
        len = vector_store_size(*++code, 16);
    } else if (!rex && (*code == VEX2 || *code == VEX3)) {
        if (*code++ == VEX3) rex = (uint8_t)(~*code++ >> 5 & (REX_INDEX | REX_BASE));
        len = vector_store_size(code[1], *code & 4 ? 32 : 16);
        code++;
    }
    unsigned mode = *++code >> 6;
    unsigned base = *code++ & 7;
    if (base == HAS_SIB) {
        if ((*code >> 3 & 7) != NO_INDEX || rex & REX_INDEX) len = 0;
        base = *code++ & 7;
    }
    if (mode == REGISTER_MODE || (mode == 0 && base == NO_BASE)) len = 0;
    int32_t displacement = 0;
    if (mode == 1) displacement = *code - (*code & 0x80) * 2;
    if (mode == 2) memcpy(&displacement, code, sizeof displacement);
    return (store_range){registers[base + (rex & REX_BASE ? 8 : 0)] + (uint64_t)(int64_t)displacement, len};
}

static int64_t signed_bits(uint32_t word, unsigned first, unsigned count) {
    uint32_t bits = word >> first & ((1U << count) - 1);
    return (int64_t)bits - 2 * (int64_t)(bits & 1U << (count - 1));
}

/* The same for arm64's str, stur and stp with a constant offset. A base register that the store updates is updated in
 * `registers`, for the stores after it. */
static store_range arm64_store_at(const uint8_t *code, uint64_t *registers) {
    enum { POST_INDEXED = 1, PRE_INDEXED = 3, QUAD_SCALE = 4 };
    uint32_t word = 0;
    memcpy(&word, code, sizeof word);
    uint64_t *base = &registers[word >> 5 & 31];
    bool vector = word >> 26 & 1;
    bool pair = (word & 0x3A400000U) == 0x28000000U;
    bool single = (word & 0x3A400000U) == 0x38000000U && (vector || !(word >> 23 & 1));
    bool scaled = single && word >> 24 & 1;
    if (!pair && (!single || (!scaled && word >> 21 & 1))) return (store_range){0};
    unsigned scale = pair ? 2 + (word >> (vector ? 30 : 31)) : word >> 23 & 1 ? QUAD_SCALE : word >> 30;
    unsigned indexing = scaled ? 0 : word >> (pair ? 23 : 10) & 3;
    int64_t offset = pair     ? signed_bits(word, 15, 7) * (1 << scale)
                     : scaled ? (int64_t)(word >> 10 & 0xFFF) << scale
                              : signed_bits(word, 12, 9);
    store_range store = {*base + (indexing == POST_INDEXED ? 0 : (uint64_t)offset), (size_t)(pair ? 2 : 1) << scale};
    if (indexing == POST_INDEXED || indexing == PRE_INDEXED) *base += (uint64_t)offset;
    return store;
}

static bool overlaps(store_range store, rbl_addr address, size_t len) {
    return store.len && store.address < address + len && address < store.address + store.len;
}

/* Only a frame push stores a frame's iseq or ep. On x86-64 every byte ahead is decoded as the start of an
 * instruction: a misaligned decoding is unlikely to hit those words with the real registers, and if it does the sample
 * is only charged to the caller. */
static bool has_store_ahead(const rbl_vm *vm, rbl_addr cfp, bool c_method, const rbl_stop *stop) {
    uint8_t code[LOOKAHEAD + LONGEST_STORE];
    if (!rbl_vm_read(vm, stop->ip, code, sizeof code)) return false;
    rbl_addr env = rbl_vm_word(vm, cfp, vm->layout->cfp_ep) + (rbl_addr)RBL_ENV_METHOD;
    rbl_registers ahead = stop->native_stack;
    bool arm64 = ahead.arch == RBL_ARM64;
    for (size_t at = 0; at < LOOKAHEAD; at += arm64 ? sizeof(uint32_t) : 1) {
        store_range store = arm64 ? arm64_store_at(code + at, ahead.values) : x86_store_at(code + at, stop->registers);
        if (overlaps(store, cfp + (rbl_addr)vm->layout->cfp_iseq, RBL_WORD) ||
            overlaps(store, cfp + (rbl_addr)vm->layout->cfp_ep, RBL_WORD) ||
            (c_method && overlaps(store, env, (size_t)3 * RBL_WORD))) {
            return true;
        }
    }
    return false;
}

/* A new frame's pc is at the start of its code. A popped frame's is just past a `leave`, which ends most code. */
static bool has_doubtful_pc(const rbl_vm *vm, const rbl_vm_raw_frame *top, bool or_popped) {
    rbl_addr body =
        rbl_vm_is_imemo(vm, top->iseq, RBL_IMEMO_ISEQ) ? rbl_vm_word(vm, top->iseq, vm->layout->iseq_body) : 0;
    rbl_addr code = rbl_vm_word(vm, body, vm->layout->body_code);
    rbl_addr end = code + (uint64_t)rbl_vm_u32(vm, body, vm->layout->body_words) * RBL_WORD;
    if (top->pc <= code || top->pc > end) return true;
    return or_popped && rbl_vm_word(vm, top->pc, -RBL_WORD) == rbl_vm_word(vm, end, -RBL_WORD);
}

bool rbl_top_frame_may_be_partial(const rbl_vm *vm, const rbl_vm_stack *stack, const rbl_stop *stop) {
    if (stack->top == stack->root) return false;
    rbl_vm_raw_frame top = rbl_vm_raw_frame_at(vm, stack->top);
    bool registers = stop && stop->has_registers;
    if (registers && has_store_ahead(vm, stack->top, !top.pc, stop)) return true;
    bool compiled = vm->layout->cfp_jit_return >= 0 && rbl_vm_word(vm, stack->top, vm->layout->cfp_jit_return);
    return top.pc && !compiled && has_doubtful_pc(vm, &top, !registers);
}
