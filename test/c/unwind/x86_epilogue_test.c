/* Functions as gcc writes them, and the unwind rule that each place in them implies. */
#include "support/check.h"
#include "unwind/x86_epilogue.h"

enum { BASE = 1 << 20, RBX = 0, RBP = 1, SP = 7, FP = 6 };

#define CALL "\xE8\x00\x10\x00\x00"
#define PROLOGUE "\x55\x53\x48\x83\xEC\x18"     /* push rbp; push rbx; sub rsp, 24 */
#define EPILOGUE "\x48\x83\xC4\x18\x5B\x5D\xC3" /* add rsp, 24; pop rbx; pop rbp; ret */
#define RULE(code, at, called) rule_at((const uint8_t *)(code), sizeof(code) - 1, (at), (called))

static bool read_bytes(void *code, rbl_addr address, void *out, size_t len) {
    memcpy(out, (const uint8_t *)code + (address - BASE), len);
    return true;
}

static rbl_cfi_rule rule_at(const uint8_t *code, size_t len, size_t at, bool called) {
    rbl_vm memory = {.read = read_bytes, .context = (void *)code};
    return rbl_x86_rule_from_code((rbl_x86_code){&memory, BASE, BASE + len}, BASE + at, called);
}

static bool is(rbl_unwind_recipe recipe, uint8_t base, bool load, int32_t offset) {
    return recipe.base == base && recipe.load == load && recipe.offset == offset;
}

static void each_place_in_a_function_has_its_own_rule(void) {
    static const struct {
        size_t at;
        int32_t cfa;
    } PLACES[] = {{0, 8}, {1, 16}, {2, 24}, {6, 48}, {11, 48}, {15, 24}, {16, 16}, {17, 8}};
    for (size_t i = 0; i < RBL_COUNT(PLACES); i++) {
        rbl_cfi_rule rule = RULE(PROLOGUE CALL EPILOGUE, PLACES[i].at, PLACES[i].at == 11);
        int32_t cfa = PLACES[i].cfa;
        CHECK(rule.known && !rule.root && is(rule.cfa, SP, false, cfa));
        CHECK(cfa >= 16 ? is(rule.saved[RBP], SP, true, cfa - 16) : is(rule.saved[RBP], FP, false, 0));
        CHECK(rule.saved[RBX].load == (cfa >= 24));
    }
}

static void a_frame_of_varying_size_is_found_by_its_frame_pointer(void) {
    /* sub rsp, rax; call; lea rsp, [rbp - 8]; pop rbx; pop rbp; ret */
    rbl_cfi_rule rule = RULE("\x48\x29\xC4" CALL "\x48\x8D\x65\xF8\x5B\x5D\xC3", 0, false);
    CHECK(rule.known && is(rule.cfa, FP, false, 16) && is(rule.saved[RBX], FP, true, -8));
    CHECK(is(RULE(CALL "\xC9\xC3", 5, true).cfa, FP, false, 16)); /* leave */
    CHECK(!RULE("\x48\x29\xC4\xC3", 0, false).known);
}

static void the_function_after_a_call_that_never_returns_is_not_taken_for_its_caller(void) {
    /* je past both the call and the next function */
    rbl_cfi_rule rule = RULE("\x74\x17" CALL PROLOGUE CALL EPILOGUE EPILOGUE, 0, false);
    CHECK(is(rule.cfa, SP, false, 48));
    CHECK(RULE(CALL PROLOGUE CALL EPILOGUE, 5, true).root);
    CHECK(RULE(CALL "\xC3", 5, true).root);
    CHECK(!RULE(CALL "\xC3", 0, false).known);
}

static void an_indirect_jump_is_a_tail_call_only_after_an_epilogue(void) {
    CHECK(is(RULE("\x5B\xFF\xE0", 0, false).cfa, SP, false, 16));
    CHECK(!RULE("\xFF\xE0", 0, false).known);
    CHECK(!RULE(CALL "\xFF\xE0", 5, true).known);
}

static void a_signal_handlers_caller_is_the_interrupted_code(void) {
    rbl_cfi_rule rule = RULE("\x48\xC7\xC0\x0F\x00\x00\x00\x0F\x05", 0, true);
    CHECK(rule.signal && is(rule.cfa, SP, true, 160) && is(rule.saved[6], SP, true, 168));
}

static void random_bytes_neither_crash_nor_loop(void) {
    uint64_t seed = 1;
    size_t known = 0;
    for (int round = 0; round < 2000; round++) {
        uint8_t code[256];
        for (size_t i = 0; i < sizeof code; i++) code[i] = (uint8_t)check_random(&seed);
        known += rule_at(code, sizeof code, check_below(&seed, sizeof code), round % 2).known;
    }
    CHECK(known > 0 && known < 2000);
    CHECK(!RULE("\xEB\xFE", 0, false).known);
}

int main(void) {
    RUN(each_place_in_a_function_has_its_own_rule);
    RUN(a_frame_of_varying_size_is_found_by_its_frame_pointer);
    RUN(the_function_after_a_call_that_never_returns_is_not_taken_for_its_caller);
    RUN(an_indirect_jump_is_a_tail_call_only_after_an_epilogue);
    RUN(a_signal_handlers_caller_is_the_interrupted_code);
    RUN(random_bytes_neither_crash_nor_loop);
    return check_summary();
}
