#include "unwind/x86_epilogue.h"

#include "vm/x86_decoder.h"

enum { MAX_PATHS = 256, MAX_STEPS = 4096, ALIGNMENT = 16, SAVED = 6, NOT_PUSHED = INT32_MIN };

enum { PUSH = 0x50, POP = 0x58, PUSH_WORD = 0x68, PUSH_BYTE = 0x6A, ARITHMETIC_WORD = 0x81, ARITHMETIC_BYTE = 0x83 };
enum { MOVE_FROM = 0x89, MOVE_TO = 0x8B, LEA = 0x8D, LEAVE = 0xC9, RET = 0xC3, INDIRECT = 0xFF };
enum { BREAKPOINT = 0xCC, HALT = 0xF4, TRAP = RBL_X86_TWO_BYTES | 0x0B };
enum { ADD = 0, SUBTRACT = 5, PUSH_MEMORY = 6, COMPARE = 7 }; /* in the ModRM's `reg` */

#define ABI (&RBL_ABIS[RBL_X86_64])

/* The callee-saved registers in the ABI's order, as instructions number them. */
static const uint8_t SAVED_REGISTERS[SAVED] = {3, RBL_X86_RBP, 12, 13, 14, 15};

/* `offset` from the value that the register `base` has at the pc; or `base` is RBL_BASE_UNKNOWN. */
typedef struct {
    uint8_t base;
    int32_t offset;
} value;

typedef struct {
    rbl_addr at;
    value sp, fp;
    value call;            /* the stack pointer at a call that may not have returned */
    value popped[SAVED];   /* from where each register gets its caller's value back */
    int32_t pushed[SAVED]; /* where this path has pushed it */
} path;

typedef enum { GOES_ON, RETURNS, NEVER_RETURNS, UNCLEAR } outcome;

typedef struct {
    rbl_x86_code code;
    path paths[MAX_PATHS];
    size_t count, steps;
    bool unclear;
} search;

static const value UNKNOWN = {RBL_BASE_UNKNOWN, 0};

static value plus(value start, int64_t amount) {
    return (value){start.base, (int32_t)((uint32_t)start.offset + (uint32_t)amount)};
}

static void push(path *state, uint8_t reg) {
    state->sp = plus(state->sp, -RBL_WORD);
    for (size_t i = 0; i < SAVED; i++) {
        if (SAVED_REGISTERS[i] == reg && state->pushed[i] == NOT_PUSHED) state->pushed[i] = state->sp.offset;
    }
}

static void pop(path *state, uint8_t reg) {
    for (size_t i = 0; i < SAVED; i++) {
        if (SAVED_REGISTERS[i] != reg) continue;
        if (state->pushed[i] != state->sp.offset) state->popped[i] = state->sp;
        state->pushed[i] = NOT_PUSHED;
    }
    state->sp = plus(state->sp, RBL_WORD);
}

static value value_of(const path *state, uint8_t reg) {
    return reg == RBL_X86_RSP ? state->sp : reg == RBL_X86_RBP ? state->fp : UNKNOWN;
}

static void assign(path *state, uint8_t reg, value to) {
    if (reg == RBL_X86_RSP) state->sp = to;
    if (reg == RBL_X86_RBP) state->fp = to;
}

/* What an instruction on 64-bit operands does to the stack pointer and the frame pointer. */
static void compute(path *state, const rbl_x86_instruction *next) {
    enum { LAST_ARITHMETIC = 0x33, TO_REG = 2 };
    if (next->opcode == MOVE_FROM) {
        assign(state, next->other_reg, value_of(state, next->reg));
    } else if (next->opcode == MOVE_TO) {
        assign(state, next->reg, value_of(state, next->other_reg));
    } else if (next->opcode == LEA) {
        assign(state, next->reg, plus(value_of(state, next->base), next->offset));
    } else if ((next->opcode == ARITHMETIC_WORD || next->opcode == ARITHMETIC_BYTE) && next->reg != COMPARE) {
        value sum = plus(value_of(state, next->other_reg), next->reg == ADD ? next->value : -next->value);
        assign(state, next->other_reg, next->reg == ADD || next->reg == SUBTRACT ? sum : UNKNOWN);
    } else if (next->opcode <= LAST_ARITHMETIC) {
        assign(state, next->opcode & TO_REG ? next->reg : next->other_reg, UNKNOWN);
    }
}

static void execute(path *state, const rbl_x86_instruction *next) {
    if ((next->opcode & ~7) == PUSH) {
        push(state, next->reg);
    } else if ((next->opcode & ~7) == POP) {
        pop(state, next->reg);
    } else if (next->opcode == PUSH_WORD || next->opcode == PUSH_BYTE ||
               (next->opcode == INDIRECT && next->reg == PUSH_MEMORY)) {
        state->sp = plus(state->sp, -RBL_WORD);
    } else if (next->opcode == LEAVE) {
        state->sp = state->fp;
        pop(state, RBL_X86_RBP);
    } else if (next->wide) {
        compute(state, next);
    }
}

static void add_path(search *in, const path *state, rbl_addr at) {
    for (const path *known = in->paths; known < in->paths + in->count; known++) {
        if (known->at == at && known->sp.base == state->sp.base && known->sp.offset == state->sp.offset) return;
    }
    in->unclear |= in->count == MAX_PATHS;
    if (in->count == MAX_PATHS) return;
    in->paths[in->count] = *state;
    in->paths[in->count++].at = at;
}

static bool has_popped(const path *state) {
    for (size_t i = 0; i < SAVED; i++) {
        if (state->popped[i].base != RBL_BASE_NONE) return true;
    }
    return false;
}

/* A call that never returns, as of `abort`, may be followed by another function. A function that calls has a frame to
 * pop, so a path has run into another if it returns without having risen above its call. It shows sooner by a call
 * further down with another alignment. An indirect jump is a tail call after an epilogue, and may otherwise be a
 * `switch`. */
static outcome check_stack(path *state, const rbl_x86_instruction *next) {
    if (state->sp.base == RBL_BASE_UNKNOWN) {
        state->call = UNKNOWN;
        return next->kind == RBL_X86_RETURN ? UNCLEAR : GOES_ON;
    }
    int64_t below = state->call.base == state->sp.base ? (int64_t)state->call.offset - state->sp.offset : -1;
    if (below < 0) state->call = next->kind == RBL_X86_CALL ? state->sp : UNKNOWN;
    if (next->kind == RBL_X86_CALL) return below > 0 && below % ALIGNMENT ? NEVER_RETURNS : GOES_ON;
    if (next->kind != RBL_X86_RETURN) return GOES_ON;
    if (next->opcode == RET) return below < 0 ? RETURNS : NEVER_RETURNS;
    return below > 0 ? NEVER_RETURNS : below < 0 && has_popped(state) ? RETURNS : UNCLEAR;
}

static bool read_code(rbl_x86_code code, rbl_addr at, uint8_t *out, size_t len) {
    return at >= code.start && at < code.end &&
           rbl_vm_read(code.memory, at, out, (size_t)rbl_min((int64_t)len, (int64_t)(code.end - at)));
}

/* Follows one path up to its next jump, and adds the paths that leave it. */
static outcome follow(search *in, path *state) {
    while (in->steps++ < MAX_STEPS) {
        uint8_t bytes[RBL_X86_ROOM] = {0};
        if (!read_code(in->code, state->at, bytes, sizeof bytes)) return UNCLEAR;
        rbl_x86_instruction next = rbl_x86_decode_c(bytes);
        if (next.kind == RBL_X86_UNKNOWN) return UNCLEAR;
        if (next.opcode == BREAKPOINT || next.opcode == HALT || next.opcode == TRAP) return NEVER_RETURNS;
        state->at += next.len;
        outcome so_far = check_stack(state, &next);
        if (next.kind == RBL_X86_BRANCH || next.kind == RBL_X86_JUMP)
            add_path(in, state, state->at + (uint64_t)next.value);
        if (so_far != GOES_ON || next.kind == RBL_X86_JUMP) return so_far;
        execute(state, &next);
    }
    return UNCLEAR;
}

static rbl_cfi_rule rule_of(const path *state) {
    rbl_cfi_rule rule = {.known = true, .cfa = {.base = state->sp.base, .offset = plus(state->sp, RBL_WORD).offset}};
    for (size_t i = 0; i < SAVED; i++) {
        value from = state->popped[i];
        rule.saved[i] = from.base == RBL_BASE_NONE ? (rbl_unwind_recipe){.base = ABI->saved[i]}
                                                   : (rbl_unwind_recipe){from.base, true, from.offset, 0};
    }
    rule.saved[SAVED] = (rbl_unwind_recipe){RBL_BASE_CFA, true, -RBL_WORD, 0};
    return rule;
}

/* A signal handler returns to a call of rt_sigreturn, with the interrupted code's ucontext_t on top of the stack. */
static bool is_sigreturn(rbl_x86_code code, rbl_addr pc) {
    static const uint8_t SIGRETURN[] = {0x48, 0xC7, 0xC0, 0x0F, 0, 0, 0, 0x0F, 0x05};
    uint8_t bytes[sizeof SIGRETURN] = {0};
    return read_code(code, pc, bytes, sizeof bytes) && memcmp(bytes, SIGRETURN, sizeof bytes) == 0;
}

static rbl_cfi_rule signal_rule(void) {
    enum { REGISTERS = 40, SP = 15 };
    static const uint8_t PLACES[SAVED + 1] = {11, 10, 4, 5, 6, 7, 16};
    rbl_cfi_rule rule = {.known = true, .signal = true, .cfa = {ABI->sp, true, REGISTERS + SP * RBL_WORD, 0}};
    for (size_t i = 0; i <= SAVED; i++)
        rule.saved[i] = (rbl_unwind_recipe){ABI->sp, true, REGISTERS + PLACES[i] * RBL_WORD, 0};
    return rule;
}

rbl_cfi_rule rbl_x86_rule_from_code(rbl_x86_code code, rbl_addr pc, bool called) {
    if (is_sigreturn(code, pc)) return signal_rule();
    search in = {.code = code};
    path first = {.sp = {ABI->sp, 0}, .fp = {ABI->fp, 0}};
    first.call = called ? first.sp : UNKNOWN;
    for (size_t i = 0; i < SAVED; i++) first.popped[i].base = RBL_BASE_NONE, first.pushed[i] = NOT_PUSHED;
    add_path(&in, &first, pc);
    for (size_t i = 0; i < in.count; i++) {
        path state = in.paths[i];
        outcome end = follow(&in, &state);
        if (end == RETURNS) return rule_of(&state);
        in.unclear |= end == UNCLEAR;
    }
    bool root = called && !in.unclear;
    return (rbl_cfi_rule){.known = root, .root = root};
}
