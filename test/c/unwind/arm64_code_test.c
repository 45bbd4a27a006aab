/* arm64 code as the linker, the kernel and glibc have it. */
#include "support/check.h"
#include "unwind/arm64_code.h"

#define ADRP_X16 0x90000010U
#define LDR_X17 0xF9400611U
#define ADD_X16 0x91002210U
#define BR_X17 0xD61F0220U
#define PUSH_X16_X30 0xA9BF7BF0U
#define BTI 0xD503245FU
#define AUTIA1716 0xD503219FU
#define RET 0xD65F03C0U
#define SVC 0xD4000001U
#define BL 0x94000000U
#define B 0x14000000U

static uint32_t code[2048];
static const rbl_vm OWN = {0};

static rbl_addr at(size_t index) {
    return (rbl_addr)(uintptr_t)&code[index];
}

static void a_plt_entry_is_known_at_each_instruction_but_not_the_loaders(void) {
    const uint32_t plt[] = {RET,      PUSH_X16_X30, ADRP_X16,  LDR_X17, ADD_X16, BR_X17, /* the loader's */
                            ADRP_X16, LDR_X17,      ADD_X16,   BR_X17,  BTI,     ADRP_X16,
                            LDR_X17,  ADD_X16,      AUTIA1716, BR_X17,  RET,     BR_X17};
    memcpy(code, plt, sizeof plt);
    for (size_t i = 1; i < RBL_COUNT(plt); i++) CHECK_INT(rbl_arm64_is_plt_entry(&OWN, at(i)), i >= 6 && i < 16);
}

static void only_the_call_that_ends_a_handler_is_sigreturn(void) {
    const uint32_t calls[] = {RET, 0xD2801168U, SVC, 0xD2801188U, SVC, RET};
    memcpy(code, calls, sizeof calls);
    for (size_t i = 1; i < RBL_COUNT(calls); i++) CHECK_INT(rbl_arm64_is_sigreturn(&OWN, at(i)), i <= 2);
}

static void put_branch(size_t from, uint32_t kind, size_t to) {
    code[from] = kind | ((uint32_t)(to - from) & 0x3FFFFFFU);
}

static void a_return_address_is_known_only_with_one_way_in(void) {
    rbl_mapped_region region = {.start = at(0), .end = at(0) + sizeof code};
    memset(code, 0, sizeof code);
    CHECK_INT(rbl_arm64_only_return_address(&OWN, &region, at(100)), 0);
    put_branch(1500, BL, 100);
    put_branch(7, BL, 101);
    CHECK_INT(rbl_arm64_only_return_address(&OWN, &region, at(100)), at(1501));
    put_branch(7, BL, 100);
    CHECK_INT(rbl_arm64_only_return_address(&OWN, &region, at(100)), 0);
    put_branch(7, B, 100);
    CHECK_INT(rbl_arm64_only_return_address(&OWN, &region, at(100)), 0);
}

int main(void) {
    RUN(a_plt_entry_is_known_at_each_instruction_but_not_the_loaders);
    RUN(only_the_call_that_ends_a_handler_is_sigreturn);
    RUN(a_return_address_is_known_only_with_one_way_in);
    return check_summary();
}
