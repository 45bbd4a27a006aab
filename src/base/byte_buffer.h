/* A growable byte buffer, and varints. A zeroed buffer is empty. Running out of memory sets `failed`, which stays
 * set, so a caller checks once at the end. Not signal-safe. */
#ifndef RBL_BASE_BYTE_BUFFER_H
#define RBL_BASE_BYTE_BUFFER_H

#include "base/vector.h"

typedef struct {
    uint8_t *items;
    size_t len, cap;
    bool failed;
} rbl_buf;

enum { RBL_VARINT_MAX = 10 };

/* Room for `count` more bytes at the end, or NULL. The caller adds what it used to `len`. */
static inline uint8_t *rbl_buf_room(rbl_buf *buf, size_t count) {
    if (RBL_VEC_RESERVE(buf, buf->len + count + 1)) return buf->items + buf->len;
    buf->failed = true;
    return NULL;
}

void rbl_buf_put(rbl_buf *buf, const void *bytes, size_t len);
void rbl_buf_puts(rbl_buf *buf, const char *string);
void rbl_buf_base64(rbl_buf *out, rbl_text text);
void rbl_buf_free(rbl_buf *buf);

/* Valid until the buffer next changes. */
static inline rbl_text rbl_buf_text(const rbl_buf *buf) {
    return (rbl_text){buf->items ? (const char *)buf->items : "", buf->len};
}

/* LEB128, as protobuf has it. */
static inline void rbl_buf_varint(rbl_buf *buf, uint64_t value) {
    uint8_t *at = rbl_buf_room(buf, RBL_VARINT_MAX);
    if (!at) return;
    for (; value >= 0x80; value >>= 7) *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    buf->len = (size_t)(at - buf->items);
}

/* Zigzag, so that small negative numbers are short too. */
static inline void rbl_buf_signed(rbl_buf *buf, int64_t value) {
    rbl_buf_varint(buf, ((uint64_t)value << 1) ^ (value < 0 ? UINT64_MAX : 0));
}

/* Reads untrusted bytes. Reading past the end sets `failed` and yields zeros. */
typedef struct {
    const uint8_t *at, *end;
    bool failed;
} rbl_cursor;

static inline rbl_cursor rbl_cursor_of(rbl_text text) {
    return (rbl_cursor){(const uint8_t *)text.bytes, (const uint8_t *)text.bytes + text.len, false};
}

static inline bool rbl_cursor_more(const rbl_cursor *cursor) {
    return !cursor->failed && cursor->at < cursor->end;
}

static inline uint64_t rbl_cursor_varint(rbl_cursor *cursor) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && cursor->at < cursor->end; shift += 7) {
        uint8_t byte = *cursor->at++;
        value |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80) return value;
    }
    cursor->failed = true;
    return 0;
}

static inline int64_t rbl_cursor_signed(rbl_cursor *cursor) {
    uint64_t value = rbl_cursor_varint(cursor);
    return (int64_t)((value >> 1) ^ (0 - (value & 1)));
}

/* A varint length, then that many bytes. */
rbl_text rbl_cursor_text(rbl_cursor *cursor);
void rbl_buf_put_text(rbl_buf *buf, rbl_text text);

#endif
