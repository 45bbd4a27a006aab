/* Decodes the x86-64 instructions that YJIT and ZJIT emit, as far as is needed to follow their code. Signal-safe. */
#ifndef RBL_VM_X86_DECODER_H
#define RBL_VM_X86_DECODER_H

#include "base/common.h"

enum { RBL_X86_MAX_LEN = 15, RBL_X86_RSP = 4, RBL_X86_RSI = 6, RBL_X86_RDI = 7, RBL_X86_R12 = 12, RBL_X86_R13 = 13 };

typedef enum {
    RBL_X86_UNKNOWN, /* neither JIT emits it */
    RBL_X86_OTHER,
    RBL_X86_CONSTANT,       /* reg = value */
    RBL_X86_STORE,          /* the word at [base + offset] = reg */
    RBL_X86_STORE_CONSTANT, /* the word at [base + offset] = value */
    RBL_X86_BRANCH,         /* conditional; `value` counts from the next instruction, as for the next two */
    RBL_X86_JUMP,
    RBL_X86_CALL,   /* `value` is 0 for an indirect one */
    RBL_X86_RETURN, /* or an indirect jump */
} rbl_x86_kind;

typedef struct {
    rbl_x86_kind kind;
    uint8_t len, reg, base;
    int32_t offset;
    int64_t value;
} rbl_x86_instruction;

/* `code` has RBL_X86_MAX_LEN readable bytes. */
rbl_x86_instruction rbl_x86_decode(const uint8_t *code);

#endif
