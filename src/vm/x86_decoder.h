/* Decodes x86-64 instructions, as far as is needed to follow the code of YJIT, ZJIT and musl. Signal-safe. */
#ifndef RBL_VM_X86_DECODER_H
#define RBL_VM_X86_DECODER_H

#include "base/common.h"

enum { RBL_X86_MAX_LEN = 15, RBL_X86_ROOM = 24, RBL_X86_TWO_BYTES = 0x100 };
enum { RBL_X86_RSP = 4, RBL_X86_RBP = 5, RBL_X86_RSI = 6, RBL_X86_RDI = 7, RBL_X86_R12 = 12, RBL_X86_R13 = 13 };

typedef enum {
    RBL_X86_UNKNOWN,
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
    uint16_t opcode; /* with RBL_X86_TWO_BYTES if it follows 0x0F */
    bool wide;       /* its operands have 64 bits */
    uint8_t len, reg, base;
    uint8_t other_reg; /* the second operand, if that is a register */
    int32_t offset;
    int64_t value;
} rbl_x86_instruction;

/* Knows only what the JITs emit, so that a decoding from a wrong byte soon fails. `code` has RBL_X86_MAX_LEN readable
 * bytes. */
rbl_x86_instruction rbl_x86_decode(const uint8_t *code);

/* Knows what C compilers emit for any x86-64, up to SSE2. `code` has RBL_X86_ROOM readable bytes. */
rbl_x86_instruction rbl_x86_decode_c(const uint8_t *code);

#endif
