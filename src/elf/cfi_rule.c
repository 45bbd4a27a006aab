#include "elf/cfi_rule.h"

#ifdef RBL_LIBDW
#include <dwarf.h>
#include <stdlib.h>

enum { MAX_OPERATIONS = 32, MAX_VALUES = 8, PLT_ENTRY = 16, X86_PC = 16 };

static const rbl_unwind_recipe UNKNOWN = {.base = RBL_BASE_UNKNOWN};

static rbl_unwind_recipe plus(rbl_unwind_recipe recipe, uint64_t amount) {
    int32_t *part = recipe.load ? &recipe.addend : &recipe.offset;
    return __builtin_add_overflow(*part, (int64_t)amount, part) ? UNKNOWN : recipe;
}

static rbl_unwind_recipe constant(uint64_t value) {
    return plus((rbl_unwind_recipe){.base = RBL_BASE_NONE}, value);
}

static rbl_unwind_recipe loaded(rbl_unwind_recipe recipe) {
    return recipe.load ? UNKNOWN : (rbl_unwind_recipe){recipe.base, true, recipe.offset, 0};
}

/* Only x86-64's PLT reads the pc, to tell how far into an entry it is. On arm64 no rule reads that register. */
static rbl_unwind_recipe from_register(uint64_t number, uint64_t offset, uint64_t address) {
    if (number == X86_PC) return plus(constant(address % PLT_ENTRY), offset);
    return number < RBL_REG_COUNT ? plus((rbl_unwind_recipe){.base = (uint8_t)number}, offset) : UNKNOWN;
}

static rbl_unwind_recipe combine(uint8_t operation, rbl_unwind_recipe left, rbl_unwind_recipe right) {
    if (right.base != RBL_BASE_NONE || right.load) return UNKNOWN;
    uint64_t a = (uint64_t)(int64_t)left.offset;
    uint64_t b = (uint64_t)(int64_t)right.offset;
    if (operation == DW_OP_plus) return plus(left, b);
    if (left.base != RBL_BASE_NONE || left.load) return UNKNOWN;
    switch (operation) {
    case DW_OP_and: return constant(a & b);
    case DW_OP_ge: return constant(left.offset >= right.offset);
    case DW_OP_shl: return b < 32 ? constant(a << b) : UNKNOWN;
    default: return UNKNOWN;
    }
}

/* Evaluates a DWARF expression symbolically, into a recipe. Compilers, the linker and libc use few of the
 * operations. */
static rbl_unwind_recipe evaluate(const Dwarf_Op *operations, size_t count, uint64_t address) {
    rbl_unwind_recipe values[MAX_VALUES];
    size_t depth = 0;
    for (const Dwarf_Op *op = operations; op < operations + count; op++) {
        if (depth == MAX_VALUES || count > MAX_OPERATIONS) return UNKNOWN;
        if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31) {
            values[depth++] = constant(op->atom - DW_OP_lit0);
        } else if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31) {
            values[depth++] = from_register(op->atom - DW_OP_breg0, op->number, address);
        } else if (op->atom == DW_OP_bregx) {
            values[depth++] = from_register(op->number, op->number2, address);
        } else if (op->atom == DW_OP_call_frame_cfa) {
            values[depth++] = (rbl_unwind_recipe){.base = RBL_BASE_CFA};
        } else if (depth > 0 && (op->atom == DW_OP_deref || op->atom == DW_OP_plus_uconst)) {
            values[depth - 1] =
                op->atom == DW_OP_deref ? loaded(values[depth - 1]) : plus(values[depth - 1], op->number);
        } else if (depth > 1) {
            depth--;
            values[depth - 1] = combine(op->atom, values[depth - 1], values[depth]);
        } else {
            return UNKNOWN;
        }
    }
    return depth > 0 ? values[depth - 1] : UNKNOWN;
}

/* A register that is not mentioned has not been touched, though libdw calls some of those undefined. */
static rbl_unwind_recipe saved_at(const rbl_libdw *lib, Dwarf_Frame *frame, uint8_t number, uint64_t address,
                                  bool *undefined) {
    Dwarf_Op room[3];
    Dwarf_Op *operations = NULL;
    size_t count = 0;
    if (lib->dwarf_frame_register(frame, number, room, &operations, &count) != 0) return UNKNOWN;
    *undefined = count == 0 && operations;
    if (count == 0) return (rbl_unwind_recipe){.base = number};
    if (count == 1 && operations->atom == DW_OP_regx) {
        return operations->number != X86_PC ? from_register(operations->number, 0, address) : UNKNOWN;
    }
    if (operations[count - 1].atom == DW_OP_stack_value) return evaluate(operations, count - 1, address);
    return loaded(evaluate(operations, count, address));
}

rbl_cfi_rule rbl_cfi_rule_at(const rbl_libdw *lib, Dwarf_CFI *cfi, rbl_arch arch, uint64_t address) {
    const rbl_abi *abi = &RBL_ABIS[arch];
    rbl_cfi_rule rule = {0};
    Dwarf_Frame *frame = NULL;
    if (!cfi || lib->dwarf_cfi_addrframe(cfi, address, &frame) != 0) return rule;
    Dwarf_Op *operations = NULL;
    size_t count = 0;
    rule.known = lib->dwarf_frame_info(frame, NULL, NULL, &rule.signal) == abi->saved[abi->saved_count - 1] &&
                 lib->dwarf_frame_cfa(frame, &operations, &count) == 0 && count > 0;
    if (rule.known) rule.cfa = evaluate(operations, count, address);
    for (size_t i = 0; rule.known && i < abi->saved_count; i++) {
        rule.root = false;
        rule.saved[i] = saved_at(lib, frame, abi->saved[i], address, &rule.root);
    }
    free(frame);
    return rule;
}
#endif
