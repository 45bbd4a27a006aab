#include "unwind/unwinder.h"

/* On x86-64 YJIT's entry pushes three registers, and its calls to C functions push a few more. */
enum { YJIT_SLOT = 3, JIT_SLOTS = 20, MAX_JIT_FRAME = 4096, RED_ZONE = 128 };

/* arm64 may sign a return address in the bits above these. */
#define ARM64_ADDRESS ((UINT64_C(1) << 48) - 1)

typedef struct {
    rbl_pc_cache *cache;
    const rbl_native_stack *stack;
    const rbl_abi *abi;
    rbl_registers now;
    bool beyond; /* the frame reaches past the copy */
} cursor;

static bool load(const cursor *state, rbl_addr address, uint64_t *out) {
    rbl_text bytes = state->stack->bytes;
    rbl_addr offset = address - rbl_registers_sp(&state->stack->registers);
    if (offset >= bytes.len || RBL_WORD > bytes.len - offset) return false;
    memcpy(out, bytes.bytes + offset, RBL_WORD);
    return true;
}

static bool is_known(const cursor *state, uint8_t number) {
    return number < RBL_REG_COUNT && state->now.known >> number & 1;
}

static bool evaluate(const cursor *state, rbl_unwind_recipe recipe, rbl_addr cfa, uint64_t *out) {
    bool held = is_known(state, recipe.base);
    if (!held && recipe.base != RBL_BASE_CFA) return false;
    *out = (held ? state->now.values[recipe.base] : cfa) + (uint64_t)(int64_t)recipe.offset;
    if (recipe.load && !load(state, *out, out)) return false;
    *out += (uint64_t)(int64_t)recipe.addend;
    return true;
}

/* An epilogue's rules still name the slots that it has popped, which lie just below the stack pointer. */
static bool was_popped(const cursor *state, rbl_unwind_recipe recipe, rbl_addr cfa) {
    rbl_addr below = state->now.values[state->abi->sp] - (cfa + (uint64_t)(int64_t)recipe.offset);
    return recipe.base == RBL_BASE_CFA && recipe.load && below > 0 && below <= RED_ZONE;
}

static void return_to(cursor *state, rbl_addr pc, rbl_addr sp, uint32_t known) {
    state->now.pc = state->now.arch == RBL_ARM64 ? pc & ARM64_ADDRESS : pc;
    state->now.values[state->abi->sp] = sp;
    state->now.known = known | 1U << state->abi->sp;
}

static bool step(cursor *state, const rbl_cfi_rule *rule) {
    const rbl_abi *abi = state->abi;
    const size_t last = abi->saved_count - 1U;
    rbl_addr cfa = 0;
    if (!rule->known || rule->cfa.base == RBL_BASE_CFA || !evaluate(state, rule->cfa, 0, &cfa)) return false;
    if (cfa < state->now.values[abi->sp] && !rule->signal) return false;
    state->beyond = cfa > rbl_registers_sp(&state->stack->registers) + state->stack->bytes.len;
    uint64_t values[RBL_MAX_SAVED] = {0};
    if (!evaluate(state, rule->saved[last], cfa, &values[last])) return false;
    uint32_t known = 0;
    for (size_t i = 0; i < last; i++) {
        rbl_unwind_recipe recipe =
            was_popped(state, rule->saved[i], cfa) ? (rbl_unwind_recipe){.base = abi->saved[i]} : rule->saved[i];
        if (evaluate(state, recipe, cfa, &values[i])) known |= 1U << abi->saved[i] % RBL_REG_COUNT;
    }
    for (size_t i = 0; i < last; i++) state->now.values[abi->saved[i]] = values[i];
    return_to(state, values[last], cfa, known);
    return true;
}

static rbl_code code_before(const cursor *state, rbl_addr address) {
    const rbl_mapped_region *region = rbl_mappings_find(&state->cache->mappings, address - 1);
    return region ? region->code : RBL_CODE_UNKNOWN;
}

/* The interpreter enters compiled code by `call *%reg`. */
static bool returns_to_interpreter(const cursor *state, rbl_addr address) {
    enum { INDIRECT = 0xFF, CALL_REGISTER = 0xD0, REGISTER_MASK = 7 };
    uint8_t call[2];
    return code_before(state, address) == RBL_CODE_RUBY &&
           rbl_vm_read(state->cache->mappings.process_view.memory, address - sizeof call, call, sizeof call) &&
           call[0] == INDIRECT && (call[1] & ~REGISTER_MASK) == CALL_REGISTER;
}

/* Compiled code has no unwind information. ZJIT keeps a frame pointer, and so does YJIT on arm64. On x86-64 YJIT keeps
 * only Ruby's values on the stack. */
static bool step_compiled(cursor *state) {
    const uint8_t number = state->abi->fp;
    rbl_addr sp = state->now.values[state->abi->sp];
    rbl_addr fp = state->now.values[number];
    uint32_t kept = state->now.known & 1U << number;
    uint64_t caller = 0;
    bool framed = kept && fp - sp < MAX_JIT_FRAME && load(state, fp + RBL_WORD, &caller);
    if (framed && (state->now.arch == RBL_ARM64 || code_before(state, caller) == RBL_CODE_JIT)) {
        return_to(state, caller, fp + 2 * (rbl_addr)RBL_WORD, kept);
        return load(state, fp, &state->now.values[number]);
    }
    for (rbl_addr i = 0; state->now.arch == RBL_X86_64 && i < JIT_SLOTS; i++) {
        rbl_addr slot = sp + (i + YJIT_SLOT) % JIT_SLOTS * RBL_WORD;
        if (!load(state, slot, &caller) || !returns_to_interpreter(state, caller)) continue;
        return_to(state, caller, slot + RBL_WORD, kept);
        return slot != fp + RBL_WORD || load(state, fp, &state->now.values[number]);
    }
    return false;
}

static void unwind_once(rbl_pc_cache *cache, const rbl_native_stack *stack, rbl_trace *out) {
    cursor state = {cache, stack, &RBL_ABIS[stack->registers.arch], stack->registers, false};
    rbl_pc_cache_begin(cache);
    *out = (rbl_trace){.pcs = out->pcs, .era = cache->era};
    out->pcs.len = 0;
    /* A return address may be the first byte of the next function, so the call's last byte is looked up. */
    for (bool called = false; !out->whole && out->pcs.len < RBL_MAX_NATIVE_FRAMES;) {
        uint32_t found = rbl_pc_cache_find(cache, state.now.pc - called);
        if (!found || !RBL_VEC_PUSH(&out->pcs, found - 1)) return;
        const rbl_pc_entry *entry = &cache->all.items[found - 1];
        bool stepped = !entry->rule.root &&
                       (entry->region->code == RBL_CODE_JIT ? step_compiled(&state) : step(&state, &entry->rule));
        out->top = rbl_registers_sp(&state.now);
        /* A fiber begins with a return address of 0. */
        bool first = stepped ? state.now.pc == 0 : state.beyond && stack->rooted;
        out->whole = entry->rule.root || (first && entry->region->code == RBL_CODE_RUBY);
        if (!stepped) return;
        called = !entry->rule.signal;
    }
}

void rbl_unwind(rbl_pc_cache *cache, const rbl_native_stack *stack, rbl_trace *out) {
    unwind_once(cache, stack, out);
    if (!out->whole && cache->outdated) unwind_once(cache, stack, out);
}

rbl_thread_owner rbl_trace_owner(const rbl_pc_cache *cache, const rbl_trace *trace) {
    rbl_thread_owner owner = RBL_OWNER_UNKNOWN;
    for (size_t i = 0; i < trace->pcs.len; i++) {
        rbl_code code = cache->all.items[trace->pcs.items[i]].region->code;
        if (code == RBL_CODE_RUBY || code == RBL_CODE_OWN) return RBL_OWNER_RUBY;
        if (code == RBL_CODE_OTHER || code == RBL_CODE_PROGRAM) owner = RBL_OWNER_LIBRARY;
    }
    return owner;
}
