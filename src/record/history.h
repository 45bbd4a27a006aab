/* A log of what a recorder was given lately, from which the recording of any part of that time can be made afterwards
 * (history_replay.h). It holds ids of the engine's tables. A zeroed one is empty. Not signal-safe. */
#ifndef RBL_RECORD_HISTORY_H
#define RBL_RECORD_HISTORY_H

#include "format/encoder.h"
#include "record/time_slice.h"

/* Each names the type of its data. */
typedef enum {
    RBL_HISTORY_WATCH,       /* rbl_thread */
    RBL_HISTORY_RENAME,      /* rbl_thread */
    RBL_HISTORY_UNWATCH,     /* none */
    RBL_HISTORY_SLICE,       /* rbl_slice */
    RBL_HISTORY_EXACT_SLICE, /* rbl_slice */
    RBL_HISTORY_EVENT,       /* rbl_event */
    RBL_HISTORY_RAISE,       /* rbl_raise */
    RBL_HISTORY_GVL_WAIT,    /* rbl_gvl_wait */
    RBL_HISTORY_LOCK_HOLDER, /* rbl_lock_wait, with only its holder and start */
    RBL_HISTORY_REQUEST,     /* rbl_request_record, whose id is the entry's text */
    RBL_HISTORY_MEMORY,      /* rbl_memory_reading */
    RBL_HISTORY_THROTTLING,  /* rbl_throttling, as the cgroup's totals */
    RBL_HISTORY_INTERVAL,    /* rbl_interval_change */
} rbl_history_kind;

typedef struct {
    int64_t time, interval;
} rbl_interval_change;

typedef struct {
    rbl_history_kind kind;
    uint32_t slot;
    const void *data;
    size_t size;
    rbl_text text;
} rbl_history_entry;

/* What the entries up to some position have left in force. */
typedef struct {
    RBL_VEC(rbl_thread) threads; /* by slot; the id is 0 where none is watched */
    rbl_memory_reading memory;
} rbl_history_state;

/* A position counts the bytes logged before it, including those that were dropped. */
typedef struct {
    rbl_buf log;    /* once it has failed, the history is of no more use */
    uint64_t first; /* the position of `log` */
    rbl_history_state state;
} rbl_history;

void rbl_history_add(rbl_history *history, const rbl_history_entry *entry);

static inline uint64_t rbl_history_end(const rbl_history *history) {
    return history->first + history->log.len;
}

void rbl_history_drop_before(rbl_history *history, uint64_t position);

/* Drops every entry and every thread's name, when the tables' contents have been replaced. */
void rbl_history_restart(rbl_history *history);

/* Visits entries that restore the state at `from`, and then those up to `to`. False if some are missing because memory
 * ran out. */
bool rbl_history_read(const rbl_history *history, uint64_t from, uint64_t to,
                      void (*visit)(const rbl_history_entry *entry, void *context), void *context);

void rbl_history_free(rbl_history *history);

#endif
