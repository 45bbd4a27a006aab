#include "vm/x86_decoder.h"

#include <string.h>

enum { REX = 0x40, REX_W = 8, REX_R = 4, REX_X = 2, REX_B = 1, TWO_BYTES = 0x0F, SHORT_OPERAND = 0x66, LOCK = 0xF0 };
enum { NO_BASE = 0xFF, MAX_PREFIXES = 8 };

/* What follows each opcode. m: a ModRM. b: a byte. z: an operand of at most 32 bits. B, Z: a ModRM, and then that.
 * q: an operand of up to 64 bits. t: a ModRM, and for TEST its operand. -: nothing. A space: it is not known. */
static const uint8_t ONE_BYTE_FORMS[] = "mmmmbz  mmmmbz  "
                                        "mmmmbz  mmmmbz  "
                                        "mmmmbz  mmmmbz  "
                                        "mmmmbz  mmmmbz  "
                                        "                "
                                        "----------------"
                                        "   m    zZbB    "
                                        "bbbbbbbbbbbbbbbb"
                                        "BZ Bmmmmmmmm m m"
                                        "-       --  --  "
                                        "        bz      "
                                        "bbbbbbbbqqqqqqqq"
                                        "BB -  BZ        "
                                        "mmmm            "
                                        "        zz b    "
                                        "      tt       m";

static int two_byte_form(uint8_t opcode) {
    if (opcode >> 4 == 8) return 'z'; /* Jcc */
    bool extends = opcode == 0xB6 || opcode == 0xB7 || opcode == 0xBE || opcode == 0xBF;
    return opcode >> 4 == 4 || opcode == 0x1F || opcode == 0xAF || extends ? 'm' : ' '; /* CMOVcc, NOP, IMUL */
}

static bool is_among(const char *opcodes, uint8_t opcode) {
    return opcode && strchr(opcodes, opcode);
}

/* The forms of what only C compilers emit: x87, SSE, string instructions and a few others. */
static int c_form(bool two_bytes, uint8_t opcode) {
    if (!two_bytes) {
        if (opcode >> 3 == 0xD8 >> 3 || opcode == 0xFE) return 'm';
        return opcode >> 4 == 9 || is_among("\xA4\xA5\xA6\xA7\xAA\xAB\xAC\xAD\xAE\xAF\xC9\xCC\xF4\xFC\xFD", opcode)
                   ? '-'
                   : ' ';
    }
    if (opcode >> 3 == 0xC8 >> 3 || is_among("\x05\x0B\x31\xA2", opcode)) return '-';
    if (is_among("\x70\x71\x72\x73\xA4\xAC\xBA\xC2\xC4\xC5\xC6", opcode)) return 'B';
    return opcode < 0x10 || opcode >> 4 == 3 || is_among("\x77\xA0\xA1\xA8\xA9\xAA", opcode) ? ' ' : 'm';
}

static int64_t read_signed(const uint8_t *bytes, size_t size) {
    uint64_t value = 0;
    if (size == 0) return 0;
    memcpy(&value, bytes, size);
    uint64_t sign = UINT64_C(1) << (8 * size - 1);
    return (int64_t)((value ^ sign) - sign);
}

/* Returns the size of a ModRM with its SIB and displacement. Sets `base` only for [base + offset]. */
static size_t read_modrm(const uint8_t *code, uint8_t rex, rbl_x86_instruction *out) {
    enum { HAS_SIB = 4, NO_INDEX = 4, ABSOLUTE = 5, REGISTER = 3 };
    unsigned mod = code[0] >> 6;
    bool sib = mod != REGISTER && (code[0] & 7) == HAS_SIB;
    unsigned base = code[sib] & 7;
    bool absolute = mod == 0 && base == ABSOLUTE;
    size_t displacement = mod == 1 ? 1 : mod == 2 || absolute ? 4 : 0;
    bool indexed = sib && ((code[1] >> 3 & 7) != NO_INDEX || rex & REX_X);
    out->reg = (uint8_t)((code[0] >> 3 & 7) | (rex & REX_R ? 8 : 0));
    if (mod != REGISTER && !absolute && !indexed) out->base = (uint8_t)(base | (rex & REX_B ? 8 : 0));
    if (mod == REGISTER) out->other_reg = (uint8_t)(base | (rex & REX_B ? 8 : 0));
    out->offset = (int32_t)read_signed(code + 1 + sib, displacement);
    return 1 + sib + displacement;
}

static size_t operand_size(int form, uint8_t opcode, uint8_t reg, size_t full) {
    if (form == 't' && (reg & 7) == 0) form = opcode & 1 ? 'z' : 'b';
    if (form == 'b' || form == 'B') return 1;
    if (form == 'z' || form == 'Z') return full < 4 ? full : 4;
    return form == 'q' ? full : 0;
}

static rbl_x86_kind one_byte_kind(uint8_t opcode, uint8_t rex, const rbl_x86_instruction *decoded) {
    bool word_in_memory = rex & REX_W && decoded->base != NO_BASE;
    if (opcode >> 4 == 7) return RBL_X86_BRANCH;
    if (opcode >> 3 == 0xB8 >> 3) return RBL_X86_CONSTANT;
    switch (opcode) {
    case 0x89: return word_in_memory ? RBL_X86_STORE : RBL_X86_OTHER;
    case 0xC7: return word_in_memory ? RBL_X86_STORE_CONSTANT : RBL_X86_OTHER;
    case 0xC3: return RBL_X86_RETURN;
    case 0xE8: return RBL_X86_CALL;
    case 0xE9:
    case 0xEB: return RBL_X86_JUMP;
    case 0xFF: return decoded->reg == 2 ? RBL_X86_CALL : decoded->reg == 4 ? RBL_X86_RETURN : RBL_X86_OTHER;
    default: return RBL_X86_OTHER;
    }
}

static rbl_x86_instruction decode(const uint8_t *code, size_t prefixes, bool from_c) {
    rbl_x86_instruction out = {.base = NO_BASE, .other_reg = NO_BASE};
    size_t at = prefixes;
    uint8_t rex = (code[at] & 0xF0) == REX ? code[at++] : 0;
    bool two_bytes = code[at] == TWO_BYTES;
    uint8_t opcode = code[at + two_bytes];
    at += 1 + two_bytes;
    int form = two_bytes ? two_byte_form(opcode) : ONE_BYTE_FORMS[opcode];
    if (form == ' ' && from_c) form = c_form(two_bytes, opcode);
    if (form == ' ') return out;

    out.opcode = (uint16_t)(opcode | (two_bytes ? RBL_X86_TWO_BYTES : 0));
    out.wide = rex & REX_W;
    out.reg = (uint8_t)((opcode & 7) | (rex & REX_B ? 8 : 0));
    if (form == 'm' || form == 'B' || form == 'Z' || form == 't') at += read_modrm(code + at, rex, &out);
    size_t size = operand_size(form, opcode, out.reg, out.wide ? 8 : memchr(code, SHORT_OPERAND, prefixes) ? 2 : 4);
    out.value = read_signed(code + at, size);
    out.len = (uint8_t)(at + size);
    out.kind = two_bytes ? (form == 'z' ? RBL_X86_BRANCH : RBL_X86_OTHER) : one_byte_kind(opcode, rex, &out);
    if (out.kind == RBL_X86_CONSTANT && size == 4) out.value = (uint32_t)out.value;
    return out;
}

rbl_x86_instruction rbl_x86_decode(const uint8_t *code) {
    return decode(code, code[0] == SHORT_OPERAND || code[0] == LOCK, false);
}

rbl_x86_instruction rbl_x86_decode_c(const uint8_t *code) {
    size_t prefixes = 0;
    while (prefixes < MAX_PREFIXES && is_among("\x2E\x3E\x64\x65\x66\x67\xF0\xF2\xF3", code[prefixes])) prefixes++;
    return decode(code, prefixes, true);
}
