/* Recognises the arm64 code that a stack cannot be unwound through by its unwind data alone. Not signal-safe. */
#ifndef RBL_UNWIND_ARM64_CODE_H
#define RBL_UNWIND_ARM64_CODE_H

#include "elf/loaded_libraries.h"

/* The target of the `bl` or `b` at `address`, or 0 for any other instruction. */
rbl_addr rbl_arm64_branch_target(uint32_t instruction, rbl_addr address);

/* Whether `pc` is in the trampoline that a signal handler returns to. */
bool rbl_arm64_is_sigreturn(const rbl_vm *memory, rbl_addr pc);

/* Whether `pc` is in a PLT entry, which changes neither the stack pointer nor the link register. */
bool rbl_arm64_is_plt_entry(const rbl_vm *memory, rbl_addr pc);

/* The return address of the one call of `function` in `region`. 0 if there are more, or any jump to it. */
rbl_addr rbl_arm64_only_return_address(const rbl_vm *memory, const rbl_mapped_region *region, rbl_addr function);

#endif
