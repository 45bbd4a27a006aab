/* Short texts, of which few are ever read again. They are kept in a spill file, and nothing in memory grows with them.
 * Not signal-safe. */
#ifndef RBL_BASE_TEXT_LOG_H
#define RBL_BASE_TEXT_LOG_H

#include "base/spill_file.h"

/* Zeroed at first; its holder frees it with rbl_text_log_free. */
typedef struct {
    rbl_spill_file store;
    RBL_VEC(uint64_t) blocks; /* their offsets in `store` */
    rbl_buf open;             /* the block after those */
} rbl_text_log;

/* Returns the text's id; 0 if it is too long, the log is full, or memory runs out. */
uint32_t rbl_text_log_append(rbl_text_log *log, rbl_text text);

/* Appends a text to `out`. False if it cannot be read. */
bool rbl_text_log_get(const rbl_text_log *log, uint32_t id, rbl_buf *out);

void rbl_text_log_free(rbl_text_log *log);

#endif
