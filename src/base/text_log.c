#include "base/text_log.h"

#include <string.h>

/* A text is a byte with its length and then its bytes. It starts at a multiple of ALIGNMENT, and its id counts those
 * from 1. */
enum { BLOCK_SIZE = 64 << 10, ALIGNMENT = 4, BLOCK_IDS = BLOCK_SIZE / ALIGNMENT, MAX_RECORD = 1 + UINT8_MAX };

static bool store_block(rbl_text_log *log) {
    uint64_t offset = 0;
    if (log->blocks.len + 2 > UINT32_MAX / BLOCK_IDS ||
        !rbl_spill_file_append(&log->store, (rbl_text){(const char *)log->open.items, BLOCK_SIZE}, &offset) ||
        !RBL_VEC_PUSH(&log->blocks, offset))
        return false;
    log->open.len = 0;
    return true;
}

uint32_t rbl_text_log_append(rbl_text_log *log, rbl_text text) {
    if (!log->open.items) log->open.items = calloc(BLOCK_SIZE, 1);
    if (!log->open.items || text.len > UINT8_MAX || (log->open.len + MAX_RECORD > BLOCK_SIZE && !store_block(log)))
        return 0;
    size_t at = log->open.len;
    log->open.items[at] = (uint8_t)text.len;
    memcpy(log->open.items + at + 1, text.bytes, text.len);
    log->open.len += (text.len / ALIGNMENT + 1) * ALIGNMENT;
    return (uint32_t)(log->blocks.len * BLOCK_IDS + at / ALIGNMENT + 1);
}

bool rbl_text_log_get(const rbl_text_log *log, uint32_t id, rbl_buf *out) {
    size_t block = (id - 1) / BLOCK_IDS;
    size_t at = (size_t)(id - 1) % BLOCK_IDS * ALIGNMENT;
    uint8_t copy[MAX_RECORD];
    const uint8_t *record = block < log->blocks.len
                                ? rbl_spill_file_in_memory(&log->store, log->blocks.items[block] + at)
                                : log->open.items + at;
    if (!record && !rbl_spill_file_read(&log->store, log->blocks.items[block] + at, copy, sizeof copy)) return false;
    if (!record) record = copy;
    rbl_buf_put(out, record + 1, record[0]);
    return !out->failed;
}

void rbl_text_log_free(rbl_text_log *log) {
    rbl_spill_file_free(&log->store);
    RBL_VEC_FREE(&log->blocks);
    rbl_buf_free(&log->open);
}
