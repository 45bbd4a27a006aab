#include "format/chunk.h"

#include "base/text.h"

#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

/* A chunk's marker shares its first byte with the file's magic, so that one search finds either. */
#define MARKER "\211CHK"

enum { AT_KIND = 4, AT_STREAM = 5, AT_SEQUENCE = 13, AT_SIZE = 17, AT_PACKED = 21, AT_BODY_CRC = 25, AT_CRC = 29 };
enum { RAW_DEFLATE = -15, LEVEL = 1, MEMORY_LEVEL = 6, DEFLATE_MAX_RATIO = 1032 };

struct rbl_deflater {
    z_stream zlib;
};

static void store(uint8_t *at, uint64_t value, size_t size) {
    for (size_t i = 0; i < size; i++) at[i] = (uint8_t)(value >> (8 * i));
}

static uint64_t load(const uint8_t *at, size_t size) {
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++) value |= (uint64_t)at[i] << (8 * i);
    return value;
}

static uint32_t checksum(const uint8_t *bytes, size_t len) {
    return (uint32_t)crc32(0, bytes, (uInt)len);
}

void rbl_header_put(rbl_buf *out) {
    uint8_t version[RBL_HEADER_SIZE - RBL_MAGIC_SIZE];
    store(version, RBL_FORMAT_VERSION, sizeof version);
    rbl_buf_put(out, RBL_MAGIC, RBL_MAGIC_SIZE);
    rbl_buf_put(out, version, sizeof version);
}

bool rbl_is_header(rbl_text bytes) {
    return bytes.len >= RBL_HEADER_SIZE && rbl_text_starts(bytes, RBL_MAGIC);
}

uint32_t rbl_header_version(const uint8_t *bytes) {
    return (uint32_t)load(bytes + RBL_MAGIC_SIZE, RBL_HEADER_SIZE - RBL_MAGIC_SIZE);
}

rbl_deflater *rbl_deflater_new(void) {
    rbl_deflater *deflater = calloc(1, sizeof *deflater);
    if (deflater &&
        deflateInit2(&deflater->zlib, LEVEL, Z_DEFLATED, RAW_DEFLATE, MEMORY_LEVEL, Z_DEFAULT_STRATEGY) == Z_OK) {
        return deflater;
    }
    free(deflater);
    return NULL;
}

void rbl_deflater_free(rbl_deflater *deflater) {
    if (deflater) deflateEnd(&deflater->zlib);
    free(deflater);
}

bool rbl_chunk_put(rbl_deflater *deflater, rbl_buf *out, const rbl_chunk *chunk, rbl_text body) {
    z_stream *zlib = &deflater->zlib;
    if (body.len > RBL_CHUNK_MAX || deflateReset(zlib) != Z_OK) return false;
    size_t bound = deflateBound(zlib, body.len);
    uint8_t *head = rbl_buf_room(out, RBL_CHUNK_HEADER_SIZE + bound);
    if (!head) return false;
    zlib->next_in = (const Bytef *)body.bytes;
    zlib->avail_in = (uInt)body.len;
    zlib->next_out = head + RBL_CHUNK_HEADER_SIZE;
    zlib->avail_out = (uInt)bound;
    if (deflate(zlib, Z_FINISH) != Z_STREAM_END) return false;

    size_t packed = bound - zlib->avail_out;
    store(head, load((const uint8_t *)MARKER, AT_KIND), AT_KIND);
    head[AT_KIND] = chunk->kind;
    store(head + AT_STREAM, chunk->stream, 8);
    store(head + AT_SEQUENCE, chunk->sequence, 4);
    store(head + AT_SIZE, body.len, 4);
    store(head + AT_PACKED, packed, 4);
    store(head + AT_BODY_CRC, checksum(head + RBL_CHUNK_HEADER_SIZE, packed), 4);
    store(head + AT_CRC, checksum(head, AT_CRC), 4);
    out->len += RBL_CHUNK_HEADER_SIZE + packed;
    return true;
}

bool rbl_chunk_parse_header(const uint8_t *head, rbl_chunk *chunk) {
    *chunk = (rbl_chunk){.kind = head[AT_KIND],
                         .stream = load(head + AT_STREAM, 8),
                         .sequence = (uint32_t)load(head + AT_SEQUENCE, 4),
                         .size = (uint32_t)load(head + AT_SIZE, 4),
                         .packed = {(const char *)head + RBL_CHUNK_HEADER_SIZE, load(head + AT_PACKED, 4)}};
    return memcmp(head, MARKER, AT_KIND) == 0 && load(head + AT_CRC, 4) == checksum(head, AT_CRC);
}

rbl_chunk_result rbl_chunk_parse(rbl_text bytes, rbl_chunk *chunk) {
    const uint8_t *head = (const uint8_t *)bytes.bytes;
    *chunk = (rbl_chunk){0};
    if (memcmp(head, MARKER, bytes.len < AT_KIND ? bytes.len : AT_KIND) != 0) return RBL_CHUNK_DAMAGED;
    if (bytes.len < RBL_CHUNK_HEADER_SIZE) return RBL_CHUNK_CUT;
    rbl_chunk found;
    if (!rbl_chunk_parse_header(head, &found)) return RBL_CHUNK_DAMAGED;
    if (found.packed.len > bytes.len - RBL_CHUNK_HEADER_SIZE) return RBL_CHUNK_CUT;
    *chunk = found;
    bool intact = load(head + AT_BODY_CRC, 4) == checksum(head + RBL_CHUNK_HEADER_SIZE, found.packed.len);
    return intact ? RBL_CHUNK_FOUND : RBL_CHUNK_DAMAGED;
}

size_t rbl_chunk_skip(rbl_text bytes) {
    const char *next = bytes.len > 1 ? memchr(bytes.bytes + 1, MARKER[0], bytes.len - 1) : NULL;
    return next ? (size_t)(next - bytes.bytes) : bytes.len;
}

bool rbl_chunk_unpack(const rbl_chunk *chunk, rbl_buf *body) {
    body->len = 0;
    if (chunk->size > RBL_CHUNK_MAX || chunk->size / DEFLATE_MAX_RATIO > chunk->packed.len) return false;
    z_stream zlib = {.next_in = (const Bytef *)chunk->packed.bytes,
                     .avail_in = (uInt)chunk->packed.len,
                     .next_out = rbl_buf_room(body, chunk->size),
                     .avail_out = chunk->size};
    if (!zlib.next_out || inflateInit2(&zlib, RAW_DEFLATE) != Z_OK) {
        body->failed = true;
        return false;
    }
    bool whole = inflate(&zlib, Z_FINISH) == Z_STREAM_END && zlib.avail_out == 0;
    inflateEnd(&zlib);
    if (whole) body->len = chunk->size;
    return whole;
}

rbl_cursor rbl_chunk_section(rbl_text body, rbl_section wanted) {
    for (rbl_cursor sections = rbl_cursor_of(body); rbl_cursor_more(&sections);) {
        uint64_t kind = rbl_cursor_varint(&sections);
        rbl_text section = rbl_cursor_text(&sections);
        if (kind == wanted) return rbl_cursor_of(section);
    }
    return rbl_cursor_of((rbl_text){"", 0});
}
