#include "base/escape.h"

#include "base/text.h"

static const char HEX[] = "0123456789ABCDEF";

static void put_hex(rbl_out *out, uint8_t byte) {
    rbl_out_char(out, HEX[byte >> 4]);
    rbl_out_char(out, HEX[byte & 15]);
}

void rbl_out_json(rbl_out *out, rbl_text text) {
    rbl_out_char(out, '"');
    for (size_t at = 0, len = 0; at < text.len; at += len ? len : 1) {
        uint32_t code = 0;
        len = rbl_utf8_next((rbl_text){text.bytes + at, text.len - at}, &code);
        if (len == 0) {
            rbl_out_puts(out, "\\\\x");
            put_hex(out, (uint8_t)text.bytes[at]);
        } else if (code < ' ' || code == 0x7F ||
                   (code == '<' && at + 1 < text.len && strchr("/!", text.bytes[at + 1]))) {
            rbl_out_puts(out, "\\u00");
            put_hex(out, (uint8_t)code);
        } else {
            if (code == '"' || code == '\\') rbl_out_char(out, '\\');
            rbl_out_put(out, text.bytes + at, len);
        }
    }
    rbl_out_char(out, '"');
}

static bool is_printable(uint32_t code) {
    bool control = code < ' ' || (code >= 0x7F && code < 0xA0);
    bool separator_or_override = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
    return !control && !separator_or_override && code != 0xFFFE && code != 0xFFFF;
}

static void put_letter(rbl_out *out, char letter, rbl_replacer *replace) {
    const char *replacement = replace ? replace(letter) : NULL;
    if (replacement) {
        rbl_out_puts(out, replacement);
    } else {
        rbl_out_char(out, letter);
    }
}

void rbl_out_printable(rbl_out *out, rbl_text text, rbl_replacer *replace) {
    for (size_t at = 0; at < text.len;) {
        uint32_t code = 0;
        size_t len = rbl_utf8_next((rbl_text){text.bytes + at, text.len - at}, &code);
        if (len == 0 || !is_printable(code)) {
            put_letter(out, '\\', replace);
            rbl_out_char(out, 'x');
            put_hex(out, (uint8_t)text.bytes[at++]);
        } else if (len == 1) {
            put_letter(out, text.bytes[at++], replace);
        } else {
            rbl_out_put(out, text.bytes + at, len);
            at += len;
        }
    }
}
