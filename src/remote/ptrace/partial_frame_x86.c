#include "remote/ptrace/partial_frame_x86.h"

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
static store_range store_at(const uint8_t *code, const uint64_t *registers) {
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

static bool overlaps(store_range store, rbl_addr address, size_t len) {
    return store.len && store.address < address + len && address < store.address + store.len;
}

/* Only a frame push stores a frame's iseq or ep. Every byte ahead is decoded as the start of an instruction: a
 * misaligned decoding is unlikely to hit those words with the real registers, and if it does the sample is only charged
 * to the caller. */
static bool has_store_ahead(const rbl_vm *vm, rbl_addr cfp, bool c_method, const rbl_stop *stop) {
    uint8_t code[LOOKAHEAD + LONGEST_STORE];
    if (!rbl_vm_read(vm, stop->ip, code, sizeof code)) return false;
    rbl_addr env = rbl_vm_word(vm, cfp, vm->layout->cfp_ep) + (rbl_addr)RBL_ENV_METHOD;
    for (size_t at = 0; at < LOOKAHEAD; at++) {
        store_range store = store_at(code + at, stop->registers);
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
