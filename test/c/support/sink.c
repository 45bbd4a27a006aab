#include "support/sink.h"

#include <string.h>

void sink_chunk(rbl_buf *file, const rbl_chunk *chunk, rbl_text body) {
    static rbl_deflater *packer;
    if (!packer) packer = rbl_deflater_new();
    if (!packer || !rbl_chunk_put(packer, file, chunk, body)) abort();
}

void sink_flush(rbl_buf *file, rbl_encoder *writer, const rbl_progress *progress) {
    rbl_chunk chunk;
    rbl_buf body = {0};
    if (!rbl_encoder_take(writer, progress, &chunk, &body)) abort();
    sink_chunk(file, &chunk, rbl_buf_text(&body));
    rbl_buf_free(&body);
}

rbl_status sink_read(rbl_profile *profile, rbl_text file, rbl_error *error) {
    char *copy = malloc(file.len ? file.len : 1);
    if (!copy) abort();
    memcpy(copy, file.bytes, file.len);
    rbl_status status = rbl_read_bytes(profile, (rbl_text){copy, file.len}, "test.rbl", error);
    free(copy);
    if (status == RBL_OK && !rbl_profile_finish(profile)) abort();
    return status;
}

rbl_text sink_warning(const rbl_profile *profile) {
    return rbl_string_at(&profile->tables, profile->warnings.len ? profile->warnings.items[0] : 0);
}
