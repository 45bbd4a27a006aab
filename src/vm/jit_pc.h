/* Finds the pc of a frame that YJIT or ZJIT is running, from the CPU's registers. Compiled code saves its pc only when
 * it calls out. But nearly every instruction that it compiles has a guard, whose side exit saves that instruction's pc,
 * so the machine code itself says where it is. Only for x86-64. Signal-safe. */
#ifndef RBL_VM_JIT_PC_H
#define RBL_VM_JIT_PC_H

#include "vm/vm_memory.h"

/* A C function that compiled code calls without saving its pc is small, so its return address is within this many stack
 * words. */
enum { RBL_JIT_STACK_WORDS = 64 };

typedef struct {
    rbl_addr ip, r13;
    size_t words; /* of `stack`: RBL_JIT_STACK_WORDS, or 0 if it could not be read */
    uint64_t stack[RBL_JIT_STACK_WORDS];
    bool half_pushed; /* C code may be in the middle of pushing the top frame */
} rbl_vm_cpu;

static inline bool rbl_vm_is_jit_code(const rbl_vm *vm, rbl_addr address) {
    return address >= vm->jit_start && address < vm->jit_end;
}

/* False if `jit_start` and `jit_end` have yet to be found for this compiled frame. */
static inline bool rbl_vm_knows_jit_code(const rbl_vm *vm, rbl_addr cfp) {
    return rbl_vm_runs_zjit(vm) ? vm->jit_end != 0
                                : rbl_vm_is_jit_code(vm, rbl_vm_word(vm, cfp, vm->layout->cfp_jit_return));
}

/* The pc of the top frame `cfp`, as the interpreter would have it; 0 if that is not certain. */
rbl_addr rbl_vm_jit_pc(const rbl_vm *vm, rbl_addr cfp, const rbl_vm_cpu *cpu);

#endif
