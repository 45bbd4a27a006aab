#include "base/byte_buffer.h"

#include <string.h>

void rbl_buf_put(rbl_buf *buf, const void *bytes, size_t len) {
    uint8_t *at = rbl_buf_room(buf, len);
    if (!at || len == 0) return;
    memcpy(at, bytes, len);
    buf->len += len;
}

void rbl_buf_puts(rbl_buf *buf, const char *string) {
    rbl_buf_put(buf, string, strlen(string));
}

void rbl_buf_put_text(rbl_buf *buf, rbl_text text) {
    rbl_buf_varint(buf, text.len);
    rbl_buf_put(buf, text.bytes, text.len);
}

void rbl_buf_free(rbl_buf *buf) {
    RBL_VEC_FREE(buf);
    buf->failed = false;
}

rbl_text rbl_cursor_text(rbl_cursor *cursor) {
    uint64_t len = rbl_cursor_varint(cursor);
    if (cursor->failed || len > (uint64_t)(cursor->end - cursor->at)) {
        cursor->failed = true;
        return (rbl_text){"", 0};
    }
    rbl_text text = {(const char *)cursor->at, len};
    cursor->at += len;
    return text;
}

void rbl_buf_base64(rbl_buf *out, rbl_text text) {
    static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < text.len; at += 3) {
        uint32_t bits = 0;
        for (size_t i = at; i < at + 3; i++) bits = bits << 8 | (i < text.len ? (uint8_t)text.bytes[i] : 0);
        for (size_t i = 0; i < 4; i++)
            rbl_buf_put(out, at + i <= text.len ? DIGITS + (bits >> (18 - 6 * i) & 63) : "=", 1);
    }
}
