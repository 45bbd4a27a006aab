#include "unwind/unwinder.h"

#include "unwind/arm64_code.h"

/* On x86-64 YJIT's entry pushes three registers, and its calls to C functions push a few more. */
enum { YJIT_SLOT = 3, JIT_SLOTS = 20, MAX_JIT_FRAME = 4096, RED_ZONE = 128 };

/* In arm64's signal frame, x0 to x30, sp and pc follow a siginfo_t, the head of a ucontext_t and the fault address. */
enum { ARM64_LINK = 30, ARM64_SAVED_REGISTERS = 128 + 176 + 8 };

typedef struct {
    rbl_pc_cache *cache;
    const rbl_native_stack *stack;
    const rbl_abi *abi;
    rbl_registers now;
    bool beyond;      /* the frame reaches past the copy */
    bool interrupted; /* the pc is not a return address */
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

/* arm64 signs a return address in the bits that addresses do not use. The kernel's configuration decides those, and
 * the vDSO lies near the highest address. */
static rbl_addr without_signature(const rbl_mappings *mappings, rbl_addr pc) {
    enum { FEWEST_BITS = 36, MOST_BITS = 48 };
    rbl_addr highest = mappings->all.len ? mappings->all.items[mappings->all.len - 1]->start : 0;
    return pc & ((UINT64_C(1) << rbl_clamp(64 - __builtin_clzll(highest | 1), FEWEST_BITS, MOST_BITS)) - 1);
}

static void return_to(cursor *state, rbl_addr pc, rbl_addr sp, uint32_t known) {
    state->now.pc = state->now.arch == RBL_ARM64 ? without_signature(&state->cache->mappings, pc) : pc;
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

static bool step_arm64_signal(cursor *state) {
    rbl_addr saved = rbl_registers_sp(&state->now) + ARM64_SAVED_REGISTERS;
    rbl_registers interrupted = {.known = UINT32_MAX, .arch = RBL_ARM64};
    for (rbl_addr i = 0; i <= RBL_REG_COUNT; i++) {
        if (!load(state, saved + i * RBL_WORD, i < RBL_REG_COUNT ? &interrupted.values[i] : &interrupted.pc))
            return false;
    }
    state->now = interrupted;
    return state->interrupted = true;
}

static bool is_vdso(const rbl_mapped_region *region) {
    return region && region->code == RBL_CODE_SYSTEM && *region->path == '[';
}

/* Follows the frame record at `*fp`. */
static bool load_frame_record(const cursor *state, uint64_t *fp, uint64_t *caller) {
    if (!load(state, *fp + RBL_WORD, caller) || !load(state, *fp, fp)) return false;
    *caller = without_signature(&state->cache->mappings, *caller);
    return true;
}

/* The vDSO keeps a frame pointer, but pushes a frame record only on the paths that need one. Its caller in the C
 * library has one too, from which that caller's own rule gives the stack pointer. */
static bool step_arm64_vdso(cursor *state) {
    enum { DEEPEST_CALL = 4, LARGEST_FRAMES = 1024 };
    rbl_mappings *mappings = &state->cache->mappings;
    uint64_t fp = state->now.values[state->abi->fp];
    uint64_t caller = without_signature(mappings, state->now.values[ARM64_LINK]);
    uint64_t outer_fp = fp;
    uint64_t recorded = 0;
    if (load_frame_record(state, &outer_fp, &recorded) && recorded == caller) fp = outer_fp;
    const rbl_mapped_region *region = rbl_mappings_find(mappings, caller);
    for (int i = 0; i < DEEPEST_CALL && (!region || is_vdso(region)); i++) {
        if (!load_frame_record(state, &fp, &caller)) return false;
        region = rbl_mappings_find(mappings, caller);
    }
    if (!region || region->code != RBL_CODE_SYSTEM || !region->library) return false;
    rbl_cfi_rule rule = rbl_library_cfi_rule(region->library, caller - 1 - region->bias);
    if (!rule.known || rule.saved[0].base != RBL_BASE_CFA) return false;
    rbl_addr sp = fp - (uint64_t)((int64_t)rule.saved[0].offset + rule.cfa.offset);
    if (sp - rbl_registers_sp(&state->now) > LARGEST_FRAMES) return false;
    state->now.values[state->abi->fp] = fp;
    return_to(state, caller, sp, 1U << state->abi->fp);
    return true;
}

/* The linker gives PLT entries no unwind data, and the kernel none to its vDSO. Of a sleeping thread it
 * tells only the pc and the stack pointer, while glibc sleeps in a function that keeps its return address in x30. */
static bool step_arm64(cursor *state, rbl_pc_entry *entry, bool leaf) {
    const rbl_vm *memory = state->cache->mappings.process_view.memory;
    const rbl_cfi_rule *rule = &entry->rule;
    if ((!rule->known || rule->signal) && rbl_arm64_is_sigreturn(memory, state->now.pc))
        return step_arm64_signal(state);
    if (!rule->known) {
        if (!is_known(state, ARM64_LINK)) return false;
        if (is_vdso(entry->region)) return step_arm64_vdso(state);
        if (!rbl_arm64_is_plt_entry(memory, state->now.pc)) return false;
        return_to(state, state->now.values[ARM64_LINK], rbl_registers_sp(&state->now),
                  state->now.known & ~(1U << ARM64_LINK));
        return true;
    }
    if (leaf && !is_known(state, ARM64_LINK) && rule->saved[state->abi->saved_count - 1].base == ARM64_LINK) {
        state->now.values[ARM64_LINK] = rbl_pc_cache_only_return_address(state->cache, entry);
        if (state->now.values[ARM64_LINK]) state->now.known |= 1U << ARM64_LINK;
    }
    return step(state, rule);
}

static bool step_from(cursor *state, rbl_pc_entry *entry, bool leaf) {
    state->interrupted = entry->rule.signal;
    if (entry->region->code == RBL_CODE_JIT) return step_compiled(state);
    return state->now.arch == RBL_ARM64 ? step_arm64(state, entry, leaf) : step(state, &entry->rule);
}

static void unwind_once(rbl_pc_cache *cache, const rbl_native_stack *stack, rbl_trace *out) {
    cursor state = {cache, stack, &RBL_ABIS[stack->registers.arch], stack->registers, false, true};
    rbl_pc_cache_begin(cache);
    *out = (rbl_trace){.pcs = out->pcs, .era = cache->era};
    out->pcs.len = 0;
    /* A return address may be the first byte of the next function, so the call's last byte is looked up. */
    while (!out->whole && out->pcs.len < RBL_MAX_NATIVE_FRAMES) {
        uint32_t found = rbl_pc_cache_find(cache, state.now.pc - !state.interrupted);
        if (!found || !RBL_VEC_PUSH(&out->pcs, found - 1)) return;
        rbl_pc_entry *entry = &cache->all.items[found - 1];
        if (state.now.arch == RBL_X86_64) rbl_pc_cache_complete_rule(cache, entry, !state.interrupted);
        bool stepped = !entry->rule.root && step_from(&state, entry, out->pcs.len == 1);
        out->top = rbl_registers_sp(&state.now);
        /* A fiber begins with a return address of 0, or on arm64 with its first function's own address. */
        bool returns_nowhere = state.now.pc == 0 || (state.now.arch == RBL_ARM64 && state.now.pc == entry->function);
        bool first = stepped ? returns_nowhere : state.beyond && stack->rooted;
        out->whole = entry->rule.root || (first && entry->region->code == RBL_CODE_RUBY);
        if (!stepped) return;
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
