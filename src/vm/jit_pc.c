#include "vm/jit_pc.h"

#include "vm/frame_names.h"
#include "vm/x86_decoder.h"

/* Both JITs keep the control frame and the execution context in these registers. */
enum { CFP = RBL_X86_R13, EC = RBL_X86_R12 };

/* Bytes that are searched backward; instructions that are followed forward, in a side exit, and in a branch stub. */

enum { BACKWARD = 256, FORWARD = 96, EXIT_STEPS = 96, STUB_STEPS = 20, MAX_PATHS = 6 };
enum { MAX_INLINED = 64 };

typedef struct {
    const rbl_vm *vm;
    rbl_addr iseq, first, last; /* the top frame's code, and the range of its pcs */
    int32_t slot;               /* where its JITFrame's address is, from the frame pointer; 0 without JITFrames */
} search;

/* A place in the machine code that names a pc, or why none was found. */
typedef struct {
    enum { NOTHING, GUARD, SAVE, FRAME_CHANGE } kind;
    rbl_addr pc; /* past the start of its instruction; 0 if it is in another iseq */
    bool past_branch;
} marker;

static rbl_x86_instruction decode_at(const search *in, rbl_addr address) {
    uint8_t code[RBL_X86_MAX_LEN];
    bool read = rbl_vm_is_jit_code(in->vm, address) && rbl_vm_read(in->vm, address, code, sizeof code);
    return read ? rbl_x86_decode(code) : (rbl_x86_instruction){0};
}

static rbl_addr target_of(rbl_addr address, const rbl_x86_instruction *instruction) {
    return address + instruction->len + (uint64_t)instruction->value;
}

static bool is_straight(const rbl_x86_instruction *instruction) {
    return instruction->kind != RBL_X86_UNKNOWN && instruction->kind < RBL_X86_BRANCH;
}

static bool stores_to(const rbl_x86_instruction *instruction, uint8_t base, int32_t offset) {
    return (instruction->kind == RBL_X86_STORE || instruction->kind == RBL_X86_STORE_CONSTANT) &&
           instruction->base == base && instruction->offset == offset;
}

static bool stores_pc(const search *in, const rbl_x86_instruction *instruction) {
    return stores_to(instruction, CFP, in->vm->layout->cfp_pc);
}

static bool changes_frame(const search *in, const rbl_x86_instruction *instruction) {
    return stores_to(instruction, EC, in->vm->layout->ec_cfp);
}

/* A constant too wide for the store is put in a register by the instruction before it. */
static rbl_addr stored_value(const search *in, rbl_addr address, const rbl_x86_instruction *store) {
    static const uint8_t LENGTHS[] = {10, 6, 5};
    if (store->kind == RBL_X86_STORE_CONSTANT) return (rbl_addr)store->value;
    for (size_t i = 0; i < sizeof LENGTHS; i++) {
        rbl_x86_instruction before = decode_at(in, address - LENGTHS[i]);
        if (before.kind == RBL_X86_CONSTANT && before.len == LENGTHS[i] && before.reg == store->reg)
            return (rbl_addr)before.value;
    }
    return 0;
}

/* A side exit runs straight to a return. `pc` is set if it saves one on the way. With JITFrames nothing else saves a pc
 * in the control frame, and the exit goes on to call C code. */
static bool is_side_exit(const search *in, rbl_addr address, rbl_addr *pc) {
    for (int steps = 0; steps < EXIT_STEPS; steps++) {
        rbl_x86_instruction next = decode_at(in, address);
        if (next.kind == RBL_X86_RETURN) return true;
        if ((!is_straight(&next) && next.kind != RBL_X86_JUMP) || changes_frame(in, &next)) return false;
        if (stores_pc(in, &next)) *pc = stored_value(in, address, &next);
        if (stores_pc(in, &next) && in->slot) return true;
        address = next.kind == RBL_X86_JUMP ? target_of(address, &next) : address + next.len;
    }
    return false;
}

/* YJIT's stub for a branch that has never been taken passes two constants to the compiler. */
static bool is_stub(const search *in, rbl_addr address) {
    for (int steps = 0, arguments = 0; steps < STUB_STEPS; steps++) {
        rbl_x86_instruction next = decode_at(in, address);
        if (!is_straight(&next)) return next.kind == RBL_X86_JUMP && arguments == 2;
        bool constant = next.kind == RBL_X86_CONSTANT;
        arguments = constant && next.reg == RBL_X86_RDI ? 1 : constant && next.reg == RBL_X86_RSI ? arguments * 2 : 0;
        address += next.len;
    }
    return false;
}

/* A side exit saves the pc at which its instruction begins, and a call the pc at which it ends. */
static marker mark(const search *in, rbl_addr pc, bool exit) {
    if (exit) pc += RBL_WORD;
    return (marker){exit ? GUARD : SAVE, pc > in->first && pc <= in->last ? pc : 0, false};
}

static marker marker_of(const search *in, rbl_addr address, const rbl_x86_instruction *instruction) {
    rbl_addr pc = 0;
    if (changes_frame(in, instruction)) return (marker){.kind = FRAME_CHANGE};
    if (in->slot && stores_to(instruction, RBL_X86_RBP, in->slot)) {
        rbl_addr jit_frame = stored_value(in, address, instruction);
        return mark(in, jit_frame % RBL_WORD ? 0 : rbl_vm_word(in->vm, jit_frame, in->vm->layout->jit_frame_pc), false);
    }
    if (stores_pc(in, instruction)) {
        bool exit = in->slot || is_side_exit(in, address + instruction->len, &pc);
        return mark(in, stored_value(in, address, instruction), exit);
    }
    bool guard = instruction->kind == RBL_X86_BRANCH && is_side_exit(in, target_of(address, instruction), &pc);
    return guard && pc ? mark(in, pc, true) : (marker){0};
}

static bool is_never_reached(const search *in, rbl_addr address) {
    rbl_addr pc = 0;
    return is_stub(in, address) || (is_side_exit(in, address, &pc) && !pc);
}

static bool same_line(const search *in, rbl_addr a, rbl_addr b) {
    return a && b &&
           rbl_vm_line(in->vm, &(rbl_vm_frame){.iseq = in->iseq, .pc = a}) ==
               rbl_vm_line(in->vm, &(rbl_vm_frame){.iseq = in->iseq, .pc = b});
}

/* The pc of the next marker, if it has the same line on every path from `address`. A call of C code ends the search,
 * unless `past_calls` is set. */
static rbl_addr next_pc(const search *in, rbl_addr address, bool past_calls) {
    rbl_addr paths[MAX_PATHS] = {address};
    rbl_addr found = 0;
    size_t count = 1;
    for (int steps = 0; count > 0; steps++) {
        rbl_addr at = paths[--count];
        rbl_x86_instruction next = decode_at(in, at);
        marker here = marker_of(in, at, &next);
        if (here.kind) {
            if (!here.pc || (found && !same_line(in, found, here.pc))) return 0;
            found = here.pc;
            continue;
        }
        if (past_calls && next.kind == RBL_X86_CALL) next.kind = RBL_X86_OTHER;
        bool indirect = next.kind == RBL_X86_RETURN || (next.kind == RBL_X86_CALL && !next.value);
        if (!next.kind || indirect || steps >= FORWARD || count + 2 > MAX_PATHS) return 0;
        if (!is_straight(&next) && !is_never_reached(in, target_of(at, &next))) paths[count++] = target_of(at, &next);
        if (is_straight(&next) || next.kind == RBL_X86_BRANCH) paths[count++] = at + next.len;
    }
    return found;
}

/* x86 cannot be decoded backward, but a decoding that begins at a wrong byte soon resynchronises. So this takes the
 * longest run of instructions that ends exactly at `code + size`, and returns how many `starts` it has. */
static size_t find_starts(const uint8_t *code, size_t size, uint8_t starts[BACKWARD]) {
    uint8_t lengths[BACKWARD] = {0};
    size_t first = size;
    for (size_t at = size; at-- > 0;) {
        size_t len = rbl_x86_decode(code + at).len;
        if (len == 0 || at + len > size || (at + len < size && !lengths[at + len])) continue;
        lengths[at] = (uint8_t)len;
        first = at;
    }
    size_t count = 0;
    for (size_t at = first; at < size; at += lengths[at]) starts[count++] = (uint8_t)at;
    return count;
}

/* The last marker in the code that runs straight to `address`. */
static marker previous_marker(const search *in, rbl_addr address) {
    uint8_t code[BACKWARD + RBL_X86_MAX_LEN] = {0};
    uint8_t starts[BACKWARD];
    size_t size = (size_t)rbl_min((int64_t)(address - in->vm->jit_start), BACKWARD);
    bool past_branch = false;
    for (size_t i = rbl_vm_read(in->vm, address - size, code, size) ? find_starts(code, size, starts) : 0; i-- > 0;) {
        rbl_x86_instruction before = rbl_x86_decode(code + starts[i]);
        marker found = marker_of(in, address - size + starts[i], &before);
        found.past_branch = past_branch;
        if (found.kind) return found;
        if (before.kind == RBL_X86_JUMP || before.kind == RBL_X86_RETURN) break;
        past_branch |= before.kind == RBL_X86_BRANCH;
    }
    return (marker){0};
}

/* Another line may begin at a branch without a marker, so past a branch the next marker must have the same line. */
static rbl_addr confirmed_pc(const search *in, marker before, rbl_addr address) {
    return !before.past_branch || same_line(in, before.pc, next_pc(in, address, true)) ? before.pc : 0;
}

static bool follows_call(const search *in, rbl_addr address) {
    static const uint8_t LENGTHS[] = {5, 2, 3};
    for (size_t i = 0; i < sizeof LENGTHS; i++) {
        rbl_x86_instruction before = decode_at(in, address - LENGTHS[i]);
        if (before.kind == RBL_X86_CALL && before.len == LENGTHS[i]) return true;
    }
    return false;
}

/* The code up to a guard prepares for it, so the next marker is preferred. The previous marker may not have run, if a
 * jump leads here. */
static rbl_addr pc_in_jit_code(const search *in, rbl_addr ip, rbl_addr saved) {
    bool returned = follows_call(in, ip);
    rbl_addr next = returned ? 0 : next_pc(in, ip, false);
    if (next) return next;
    marker before = previous_marker(in, ip);
    if (before.kind != FRAME_CHANGE) return confirmed_pc(in, before, ip);
    /* The callee has been popped, and has returned or is about to. */
    rbl_addr unused = 0;
    return returned || is_side_exit(in, ip, &unused) ? saved : 0;
}

/* C code runs for the interpreter, or for compiled code that saved its pc, or for compiled code that called it right
 * after a guard. A word on the stack may be left from an earlier call, so the last case counts only if the control
 * frame's register still has its value, or was saved since. */
static rbl_addr pc_in_c_code(const search *in, rbl_addr cfp, const rbl_vm_cpu *cpu, rbl_addr saved) {
    bool has_frame = cpu->r13 == cfp;
    for (size_t i = 0; i < cpu->words; i++) {
        rbl_addr word = cpu->stack[i];
        has_frame |= word == cfp;
        if (!has_frame || !rbl_vm_is_jit_code(in->vm, word) || !follows_call(in, word)) continue;
        marker before = previous_marker(in, word);
        if (before.kind == NOTHING) return 0;
        if (before.pc && (before.kind == GUARD || before.pc == saved)) return confirmed_pc(in, before, word);
    }
    /* While YJIT compiles a branch's target the pc is at that target, as it is after a jump in the interpreter. */
    return saved && cpu->words && !cpu->half_pushed ? saved | RBL_PC_RUNNING : 0;
}

/* A compiled method's slot is just below the frame pointer, and the slot of a method that it inlines just below that.
 */
static int32_t slot_offset(const rbl_vm *vm, rbl_addr cfp) {
    rbl_addr slot = rbl_vm_jit_frame_slot(vm, cfp);
    int32_t offset = RBL_WORD;
    while (slot && offset < MAX_INLINED * RBL_WORD &&
           rbl_vm_jit_frame_slot(vm, cfp += (rbl_addr)vm->layout->cfp_size) == slot + (rbl_addr)offset) {
        offset += RBL_WORD;
    }
    return -offset;
}

rbl_addr rbl_vm_jit_pc(const rbl_vm *vm, rbl_addr cfp, const rbl_vm_cpu *cpu) {
    const rbl_layout *layout = vm->layout;
    if (!rbl_vm_knows_jit_code(vm, cfp)) return 0;
    rbl_vm_raw_frame top = rbl_vm_raw_frame_at(vm, cfp);
    search in = {.vm = vm, .iseq = top.iseq, .slot = rbl_vm_has_jit_frames(vm) ? slot_offset(vm, cfp) : 0};
    if (!rbl_vm_is_imemo(vm, in.iseq, RBL_IMEMO_ISEQ)) return 0;
    rbl_addr body = rbl_vm_word(vm, in.iseq, layout->iseq_body);
    in.first = rbl_vm_word(vm, body, layout->body_code);
    in.last = in.first + (uint64_t)rbl_vm_u32(vm, body, layout->body_words) * RBL_WORD;
    rbl_addr saved = top.pc >= in.first && top.pc <= in.last ? top.pc : 0;
    return rbl_vm_is_jit_code(vm, cpu->ip) ? pc_in_jit_code(&in, cpu->ip, saved) : pc_in_c_code(&in, cfp, cpu, saved);
}
