/* Samples by thread and then by start, at about 10 bytes each. Past a limit they go to an unlinked file in TMPDIR, or
 * stay in memory if that cannot be written. Samples are appended, the log is closed, and then it is read. Not
 * signal-safe, and for one thread at a time. */
#ifndef RBL_PROFILE_SAMPLE_LOG_H
#define RBL_PROFILE_SAMPLE_LOG_H

#include "profile/sample.h"

#define RBL_EVERY_THREAD UINT32_MAX

typedef struct rbl_sample_log rbl_sample_log;

/* The order of one thread's samples that have the same start. A log that is edited keeps the order that it has. */
typedef enum { RBL_TIES_AS_APPENDED, RBL_TIES_LONGEST_FIRST } rbl_ties;

/* It keeps `memory` bytes before it makes a file. NULL when memory runs out. */
rbl_sample_log *rbl_sample_log_new(size_t memory, rbl_ties ties);
void rbl_sample_log_free(rbl_sample_log *log);

/* True once memory has run out or the file could not be read. Samples are then missing. `log` may be NULL. */
bool rbl_sample_log_failed(const rbl_sample_log *log);

/* `whole_stack` is not kept. */
void rbl_sample_log_append(rbl_sample_log *log, const rbl_sample *sample);

/* Sorts. If `moved` is not NULL, it first gives each
 * thread's new index. False if the log has failed. */
bool rbl_sample_log_close(rbl_sample_log *log, const uint32_t *moved);

/* `log` may be NULL. */
size_t rbl_sample_log_len(const rbl_sample_log *log);

/* Adds `time` to the start of each sample of a closed log. */
void rbl_sample_log_shift(rbl_sample_log *log, int64_t time);

/* Says whether to keep a sample, and may change it. */
typedef bool rbl_sample_edit(void *context, rbl_sample *sample);

/* Replaces a log, which may be NULL, with a closed one of the samples that `edit` keeps. False if either has failed. */
bool rbl_sample_log_edit(rbl_sample_log **log, rbl_sample_edit *edit, void *context);

/* A position in an array of samples, or in a log. It owns nothing, and a copy moves on by itself. */
typedef struct {
    const rbl_sample *items;
    size_t len;
    rbl_sample_log *log;
    size_t next_block, end_block;
    rbl_cursor bytes;
    const size_t *cached;             /* `next_block`, while the cache still holds the current block */
    const rbl_stack_id *short_stacks; /* if not NULL, it gives each sample's `stack` from its `whole_stack` */
    rbl_sample sample;
} rbl_sample_cursor;

/* The samples of one thread, or of RBL_EVERY_THREAD. `log` is closed, or NULL. */
rbl_sample_cursor rbl_sample_log_cursor(rbl_sample_log *log, uint32_t thread);

const rbl_sample *rbl_sample_log_next(rbl_sample_cursor *cursor);

/* NULL after the last. The sample is valid until the next call. */
static inline const rbl_sample *rbl_next_sample(rbl_sample_cursor *cursor) {
    if (cursor->log) return rbl_sample_log_next(cursor);
    if (cursor->len == 0) return NULL;
    cursor->len--;
    return cursor->items++;
}

/* A loop in which `sample` is each sample of a cursor. */
// NOLINTBEGIN(bugprone-macro-parentheses): `sample` is a name to declare
#define RBL_FOR_EACH_SAMPLE(sample, cursor)                                                                            \
    for (rbl_sample_cursor sample##_cursor = (cursor), *sample##_at = &sample##_cursor; sample##_at;                   \
         sample##_at = NULL)                                                                                           \
        for (const rbl_sample *sample; (sample = rbl_next_sample(sample##_at));)
// NOLINTEND(bugprone-macro-parentheses)

#endif
