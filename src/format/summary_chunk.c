#include "format/summary_chunk.h"

#include "base/file_io.h"
#include "base/text.h"
#include "format/chunk.h"
#include "profile/sample.h"

#include <errno.h>

enum { FIRST_READ = 512, GROWTH = 32 };

/* A process's section has its id, epoch and interval, then its mode, then its pid and its parent's. */
enum { BEFORE_MODE = 3, AFTER_MODE = 2 };

bool rbl_summary_chunk_insert(rbl_text recording, rbl_text summary, rbl_buf *out) {
    size_t header = recording.len < RBL_HEADER_SIZE ? recording.len : RBL_HEADER_SIZE;
    rbl_deflater *deflater = rbl_deflater_new();
    rbl_buf_put(out, recording.bytes, header);
    bool done = deflater && rbl_chunk_put(deflater, out, &(rbl_chunk){.kind = RBL_CHUNK_SUMMARY}, summary);
    rbl_buf_put(out, recording.bytes + header, recording.len - header);
    rbl_deflater_free(deflater);
    return done && !out->failed;
}

static void summarize_process(rbl_text body, rbl_buf *summary) {
    rbl_cursor in = rbl_chunk_section(body, RBL_SECTION_PROCESS);
    for (int i = 0; i < BEFORE_MODE; i++) (void)rbl_cursor_varint(&in);
    uint64_t mode = rbl_cursor_varint(&in);
    for (int i = 0; i < AFTER_MODE; i++) (void)rbl_cursor_varint(&in);
    (void)rbl_cursor_text(&in); /* the attributes */
    rbl_text metadata = rbl_cursor_text(&in);
    if (in.failed || mode >= RBL_MODES) return;
    rbl_buf_put(summary, metadata.bytes, metadata.len);
    rbl_buf_put_text(summary, rbl_text_of("mode"));
    rbl_buf_put_text(summary, rbl_text_of(rbl_mode_name((rbl_mode)mode)));
}

static bool read_first_chunk(int fd, rbl_buf *prefix, rbl_chunk *chunk) {
    for (size_t size = FIRST_READ; size <= RBL_CHUNK_MAX; size *= GROWTH) {
        int failure = rbl_file_read(fd, prefix, size);
        rbl_text bytes = rbl_buf_text(prefix);
        prefix->failed |= failure == ENOMEM;
        if (failure || bytes.len <= RBL_HEADER_SIZE || !rbl_text_starts(bytes, RBL_MAGIC)) return false;
        rbl_chunk_result result = rbl_chunk_parse(rbl_text_after(bytes, RBL_HEADER_SIZE), chunk);
        if (result != RBL_CHUNK_CUT || bytes.len < size) return result == RBL_CHUNK_FOUND;
    }
    return false;
}

bool rbl_summary_chunk_read(int fd, rbl_buf *summary) {
    rbl_buf prefix = {0};
    rbl_buf body = {0};
    rbl_chunk chunk;
    if (read_first_chunk(fd, &prefix, &chunk) && rbl_chunk_unpack(&chunk, &body)) {
        if (chunk.kind == RBL_CHUNK_SUMMARY) rbl_buf_put(summary, rbl_buf_text(&body).bytes, body.len);
        if (chunk.kind != RBL_CHUNK_SUMMARY) summarize_process(rbl_buf_text(&body), summary);
    }
    bool done = !prefix.failed && !body.failed && !summary->failed;
    rbl_buf_free(&prefix);
    rbl_buf_free(&body);
    return done;
}
