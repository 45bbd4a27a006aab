#include "unwind/arm64_code.h"

enum { SIZE = 4, LONGEST_PLT_ENTRY = 6, SCAN_BLOCK = 1024 };

#define LINKS 0x80000000U
#define MOV_X8_SIGRETURN 0xD2801168U
#define SVC 0xD4000001U
#define BR_X17 0xD61F0220U
#define PUSH_X16_X30 0xA9BF7BF0U

static uint32_t instruction_at(const rbl_vm *memory, rbl_addr address) {
    return rbl_vm_u32(memory, address, 0);
}

rbl_addr rbl_arm64_branch_target(uint32_t instruction, rbl_addr address) {
    enum { MASK = 0x7C000000, BRANCH = 0x14000000, REACH = 1 << 25 };
    int64_t words = (int64_t)(instruction & (REACH - 1)) - (int64_t)(instruction & REACH);
    return address % SIZE == 0 && (instruction & MASK) == BRANCH ? address + (uint64_t)(words * SIZE) : 0;
}

bool rbl_arm64_is_sigreturn(const rbl_vm *memory, rbl_addr pc) {
    if (instruction_at(memory, pc) == SVC) pc -= SIZE;
    return instruction_at(memory, pc) == MOV_X8_SIGRETURN && instruction_at(memory, pc + SIZE) == SVC;
}

/* adrp x16; ldr x17, [x16]; add x16, x16; or a hint, such as bti or autia1716. */
static bool prepares_plt_jump(uint32_t instruction) {
    return (instruction & 0x9F00001FU) == 0x90000010U || (instruction & 0xFFC003FFU) == 0xF9400211U ||
           (instruction & 0xFFC003FFU) == 0x91000210U || (instruction & 0xFFFFF01FU) == 0xD503201FU;
}

/* The first entry, which calls the dynamic loader, ends like the others but has pushed two registers. */
bool rbl_arm64_is_plt_entry(const rbl_vm *memory, rbl_addr pc) {
    rbl_addr before = pc - SIZE;
    rbl_addr jump = pc;
    for (int i = 0; i < LONGEST_PLT_ENTRY && prepares_plt_jump(instruction_at(memory, before)); i++) before -= SIZE;
    for (int i = 0; i < LONGEST_PLT_ENTRY && prepares_plt_jump(instruction_at(memory, jump)); i++) jump += SIZE;
    return instruction_at(memory, jump) == BR_X17 && jump - before > (rbl_addr)3 * SIZE &&
           instruction_at(memory, before) != PUSH_X16_X30;
}

rbl_addr rbl_arm64_only_return_address(const rbl_vm *memory, const rbl_mapped_region *region, rbl_addr function) {
    uint32_t block[SCAN_BLOCK];
    rbl_addr found = 0;
    for (rbl_addr at = region->start; at < region->end; at += sizeof block) {
        if (!rbl_vm_read(memory, at, block, sizeof block)) return 0;
        for (size_t i = 0; i < SCAN_BLOCK; i++) {
            if (rbl_arm64_branch_target(block[i], at + i * SIZE) != function) continue;
            if (found || !(block[i] & LINKS)) return 0;
            found = at + (i + 1) * SIZE;
        }
    }
    return found;
}
