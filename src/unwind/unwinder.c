#include "unwind/unwinder.h"

/* On x86-64 YJIT's entry pushes three registers, and its calls out a few more. */
enum { YJIT_SLOT = 3, JIT_SLOTS = 20, MAX_JIT_FRAME = 4096, RED_ZONE = 128 };

/* arm64 may sign a return address in the bits above these. */
#define ARM64_ADDRESS ((UINT64_C(1) << 48) - 1)

typedef struct {
    rbl_sites *sites;
    const rbl_machine_stack *stack;
    const rbl_abi *abi;
    rbl_registers now;
    bool beyond; /* the frame reaches past the copy */
} cursor;

static bool load(const cursor *it, rbl_addr address, uint64_t *out) {
    rbl_text bytes = it->stack->bytes;
    rbl_addr offset = address - rbl_registers_sp(&it->stack->registers);
    if (offset >= bytes.len || RBL_WORD > bytes.len - offset) return false;
    memcpy(out, bytes.bytes + offset, RBL_WORD);
    return true;
}

static bool is_known(const cursor *it, uint8_t number) {
    return number < RBL_REG_COUNT && it->now.known >> number & 1;
}

static bool cook(const cursor *it, rbl_recipe recipe, rbl_addr cfa, uint64_t *out) {
    bool held = is_known(it, recipe.base);
    if (!held && recipe.base != RBL_BASE_CFA) return false;
    *out = (held ? it->now.values[recipe.base] : cfa) + (uint64_t)(int64_t)recipe.offset;
    if (recipe.load && !load(it, *out, out)) return false;
    *out += (uint64_t)(int64_t)recipe.addend;
    return true;
}

/* An epilogue's rules still name the slots that it has popped, which lie just below the stack pointer. */
static bool was_popped(const cursor *it, rbl_recipe recipe, rbl_addr cfa) {
    rbl_addr below = it->now.values[it->abi->sp] - (cfa + (uint64_t)(int64_t)recipe.offset);
    return recipe.base == RBL_BASE_CFA && recipe.load && below > 0 && below <= RED_ZONE;
}

static void return_to(cursor *it, rbl_addr pc, rbl_addr sp, uint32_t known) {
    it->now.pc = it->now.arch == RBL_ARM64 ? pc & ARM64_ADDRESS : pc;
    it->now.values[it->abi->sp] = sp;
    it->now.known = known | 1U << it->abi->sp;
}

static bool step(cursor *it, const rbl_rule *rule) {
    const rbl_abi *abi = it->abi;
    const size_t last = abi->saved_count - 1U;
    rbl_addr cfa = 0;
    if (!rule->known || rule->cfa.base == RBL_BASE_CFA || !cook(it, rule->cfa, 0, &cfa)) return false;
    if (cfa < it->now.values[abi->sp] && !rule->signal) return false;
    it->beyond = cfa > rbl_registers_sp(&it->stack->registers) + it->stack->bytes.len;
    uint64_t values[RBL_MAX_SAVED] = {0};
    if (!cook(it, rule->saved[last], cfa, &values[last])) return false;
    uint32_t known = 0;
    for (size_t i = 0; i < last; i++) {
        rbl_recipe recipe = was_popped(it, rule->saved[i], cfa) ? (rbl_recipe){.base = abi->saved[i]} : rule->saved[i];
        if (cook(it, recipe, cfa, &values[i])) known |= 1U << abi->saved[i] % RBL_REG_COUNT;
    }
    for (size_t i = 0; i < last; i++) it->now.values[abi->saved[i]] = values[i];
    return_to(it, values[last], cfa, known);
    return true;
}

static rbl_code code_before(const cursor *it, rbl_addr address) {
    const rbl_region *region = rbl_regions_find(&it->sites->regions, address - 1);
    return region ? region->code : RBL_CODE_UNKNOWN;
}

/* The interpreter enters compiled code by `call *%reg`. */
static bool returns_to_interpreter(const cursor *it, rbl_addr address) {
    enum { INDIRECT = 0xFF, CALL_REGISTER = 0xD0, REGISTER_MASK = 7 };
    uint8_t call[2];
    return code_before(it, address) == RBL_CODE_RUBY &&
           rbl_vm_read(it->sites->regions.habitat.memory, address - sizeof call, call, sizeof call) &&
           call[0] == INDIRECT && (call[1] & ~REGISTER_MASK) == CALL_REGISTER;
}

/* Compiled code has no unwind information. ZJIT keeps a frame pointer, and so does YJIT on arm64. On x86-64 YJIT keeps
 * only Ruby's values on the stack. */
static bool step_compiled(cursor *it) {
    const uint8_t number = it->abi->fp;
    rbl_addr sp = it->now.values[it->abi->sp];
    rbl_addr fp = it->now.values[number];
    uint32_t kept = it->now.known & 1U << number;
    uint64_t caller = 0;
    bool framed = kept && fp - sp < MAX_JIT_FRAME && load(it, fp + RBL_WORD, &caller);
    if (framed && (it->now.arch == RBL_ARM64 || code_before(it, caller) == RBL_CODE_JIT)) {
        return_to(it, caller, fp + 2 * (rbl_addr)RBL_WORD, kept);
        return load(it, fp, &it->now.values[number]);
    }
    for (rbl_addr i = 0; it->now.arch == RBL_X86_64 && i < JIT_SLOTS; i++) {
        rbl_addr slot = sp + (i + YJIT_SLOT) % JIT_SLOTS * RBL_WORD;
        if (!load(it, slot, &caller) || !returns_to_interpreter(it, caller)) continue;
        return_to(it, caller, slot + RBL_WORD, kept);
        return slot != fp + RBL_WORD || load(it, fp, &it->now.values[number]);
    }
    return false;
}

static void unwind_once(rbl_sites *sites, const rbl_machine_stack *stack, rbl_trace *out) {
    cursor it = {sites, stack, &RBL_ABIS[stack->registers.arch], stack->registers, false};
    rbl_sites_begin(sites);
    *out = (rbl_trace){.sites = out->sites, .era = sites->era};
    out->sites.len = 0;
    /* A return address may be the first of the next function, so the call's own last byte is looked up. */
    for (bool called = false; !out->whole && out->sites.len < RBL_MAX_NATIVE_FRAMES;) {
        uint32_t found = rbl_sites_find(sites, it.now.pc - called);
        if (!found || !RBL_VEC_PUSH(&out->sites, found - 1)) return;
        const rbl_site *site = &sites->all.items[found - 1];
        bool stepped =
            !site->rule.root && (site->region->code == RBL_CODE_JIT ? step_compiled(&it) : step(&it, &site->rule));
        out->top = rbl_registers_sp(&it.now);
        /* A fiber begins with a return address of 0. */
        bool first = stepped ? it.now.pc == 0 : it.beyond && stack->rooted;
        out->whole = site->rule.root || (first && site->region->code == RBL_CODE_RUBY);
        if (!stepped) return;
        called = !site->rule.signal;
    }
}

void rbl_unwind(rbl_sites *sites, const rbl_machine_stack *stack, rbl_trace *out) {
    unwind_once(sites, stack, out);
    if (!out->whole && sites->outdated) unwind_once(sites, stack, out);
}

rbl_whose rbl_trace_owner(const rbl_sites *sites, const rbl_trace *trace) {
    rbl_whose owner = RBL_OWNER_UNKNOWN;
    for (size_t i = 0; i < trace->sites.len; i++) {
        rbl_code code = sites->all.items[trace->sites.items[i]].region->code;
        if (code == RBL_CODE_RUBY || code == RBL_CODE_OWN) return RBL_OWNER_RUBY;
        if (code == RBL_CODE_OTHER || code == RBL_CODE_PROGRAM) owner = RBL_OWNER_LIBRARY;
    }
    return owner;
}
