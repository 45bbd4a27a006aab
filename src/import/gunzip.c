#include "import/gunzip.h"

#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

/* Up to FREE_SIZE unpacked bytes, any ratio of compression is accepted. */
enum { FREE_SIZE = 64 << 20, MAX_RATIO = 200, STEP = 1 << 20, GZIP_ONLY = 16 + MAX_WBITS };

static rbl_status unpack(z_stream *stream, size_t size, rbl_buf *out, const char *name, rbl_error *error) {
    for (;;) {
        stream->next_out = rbl_buf_room(out, STEP);
        stream->avail_out = STEP;
        int result = stream->next_out ? inflate(stream, Z_NO_FLUSH) : Z_MEM_ERROR;
        out->len += STEP - stream->avail_out;
        if (result == Z_MEM_ERROR) return rbl_fail_memory(error);
        if (out->len > RBL_MAX_IMPORT_SIZE ||
            (out->len > FREE_SIZE && out->len / MAX_RATIO > size - stream->avail_in)) {
            return rbl_fail(error, RBL_BAD_INPUT,
                            "%s unpacks to more than 1 GiB, or to more than 64 MiB and %d times its size. If you trust "
                            "it, unpack it with gunzip first.",
                            name, MAX_RATIO);
        }
        /* Members may follow one another, and padding may follow them. */
        for (; result == Z_STREAM_END && stream->avail_in > 0 && strchr("\r\n ", *stream->next_in); stream->avail_in--)
            stream->next_in++;
        if (result == Z_STREAM_END && stream->avail_in == 0) return RBL_OK;
        if (result == Z_STREAM_END) result = inflateReset(stream);
        if (result != Z_OK) {
            return rbl_fail(error, RBL_BAD_INPUT, "%s is gzipped, and is %s. Copy or record it again.", name,
                            result == Z_BUF_ERROR ? "cut short" : "corrupt");
        }
    }
}

rbl_status rbl_gunzip(rbl_text packed, rbl_buf *out, const char *name, rbl_error *error) {
    z_stream stream = {.next_in = (const uint8_t *)packed.bytes, .avail_in = (uInt)packed.len};
    if (inflateInit2(&stream, GZIP_ONLY) != Z_OK) return rbl_fail_memory(error);
    rbl_status status = unpack(&stream, packed.len, out, name, error);
    (void)inflateEnd(&stream);
    return status;
}
