#include "remote/jit_leaf.h"

#include "elf/proc_maps.h"
#include "vm/x86_decoder.h"

/* Only x86-64's code is decoded. Elsewhere a compiled leaf has no line. */
static bool is_decodable(const rbl_stop *stop) {
    return stop && stop->has_registers && stop->native_stack.arch == RBL_X86_64;
}

void rbl_jit_leaf_copy(rbl_jit_leaf *leaf, const rbl_target *target, const rbl_copy *copy, const rbl_stop *stop) {
    const rbl_vm *vm = &target->vm;
    rbl_range top = {stop->registers[RBL_X86_RSP], leaf->cpu.stack, sizeof leaf->cpu.stack};
    bool needed = is_decodable(stop) && copy->holder && copy->has_stack && !rbl_vm_is_jit_code(vm, stop->ip) &&
                  rbl_vm_frame_is_compiled(vm, copy->stack.top);
    leaf->cpu.words = needed && rbl_memory_gather(&target->memory, &top, 1) ? RBL_JIT_STACK_WORDS : 0;
}

void rbl_jit_leaf_adopt(rbl_jit_leaf *leaf, const rbl_range *native_stack) {
    leaf->cpu.words = native_stack->len >= sizeof leaf->cpu.stack ? RBL_JIT_STACK_WORDS : 0;
    if (leaf->cpu.words) memcpy(leaf->cpu.stack, native_stack->bytes, sizeof leaf->cpu.stack);
}

static void find_code(rbl_target *target) {
    rbl_buf text = {0};
    if (rbl_maps_read(target->directory, &text))
        (void)rbl_maps_find_jit((char *)text.items, &target->vm.jit_start, &target->vm.jit_end);
    rbl_buf_free(&text);
}

rbl_addr rbl_jit_leaf_pc(rbl_jit_leaf *leaf, rbl_target *target, rbl_addr cfp, const rbl_stop *stop) {
    if (!is_decodable(stop)) return 0;
    if (!rbl_vm_knows_jit_code(&target->vm, cfp) && rbl_retry_is_due(&leaf->search)) {
        find_code(target);
        rbl_retry_later(&leaf->search);
    }
    leaf->cpu.ip = stop->ip;
    leaf->cpu.r13 = stop->registers[RBL_X86_R13];
    /* A word on the stack may point at a page that the JIT has only reserved, which says nothing about the heap. */
    bool missed = target->memory.missed;
    rbl_addr pc = rbl_vm_jit_pc(&target->vm, cfp, &leaf->cpu);
    target->memory.missed = missed;
    return pc;
}
