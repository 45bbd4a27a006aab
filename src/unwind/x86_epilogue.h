/* Works out an unwind rule from x86-64 machine code, for musl, which is built without unwind data. It follows the code
 * from a pc to its function's return, and keeps track of the stack pointer and of the registers that are popped. */
#ifndef RBL_UNWIND_X86_EPILOGUE_H
#define RBL_UNWIND_X86_EPILOGUE_H

#include "elf/cfi_rule.h"
#include "vm/vm_memory.h"

typedef struct {
    const rbl_vm *memory;
    rbl_addr start, end; /* nothing outside is read */
} rbl_x86_code;

/* The rule for the instruction at `pc`, which is a return address if `called`. A caller that can never return is the
 * root. The rule is not `known` if the code cannot be followed. */
rbl_cfi_rule rbl_x86_rule_from_code(rbl_x86_code code, rbl_addr pc, bool called);

#endif
