#include "base/text.h"

size_t rbl_utf8_next(rbl_text text, uint32_t *code) {
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text.len == 0) return 0;
    uint8_t first = (uint8_t)text.bytes[0];
    *code = first;
    if (first < 0x80) return 1;
    if (first < 0xC0 || first >= 0xF8) return 0;

    size_t len = first < 0xE0 ? 2 : first < 0xF0 ? 3 : 4;
    if (len > text.len) return 0;
    uint32_t value = first & (0x7FU >> len);
    for (size_t i = 1; i < len; i++) {
        uint8_t byte = (uint8_t)text.bytes[i];
        if ((byte & 0xC0) != 0x80) return 0;
        value = value << 6 | (byte & 0x3FU);
    }
    if (value < lowest[len] || value > 0x10FFFF || (value >= 0xD800 && value <= 0xDFFF)) return 0;
    *code = value;
    return len;
}
