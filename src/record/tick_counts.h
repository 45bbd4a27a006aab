/* Counts a recorder's ticks: expected, recorded, and lost by reason. A tick counts once, however many threads it
 * covers, and is lost if any thread's sample of it was. */
#ifndef RBL_RECORD_TICK_COUNTS_H
#define RBL_RECORD_TICK_COUNTS_H

#include "record/time_slice.h"

/* Slices arrive out of order, so a tick stays open until rbl_ticks_close, or until this many have come after it. */
enum { RBL_OPEN_TICKS = 1 << 15 };

typedef struct {
    int64_t expected, recorded, lost[RBL_LOSSES];
} rbl_tick_counts;

/* Zero it, and set `settled` to the last tick before the recorder's start. */
typedef struct {
    rbl_tick_counts counts;
    int64_t settled;
    uint8_t covered[RBL_OPEN_TICKS], loss_reasons[RBL_OPEN_TICKS];
    int64_t clock_cpu, cpu[RBL_LOSSES]; /* in cpu mode: nanoseconds not yet counted as whole ticks */
} rbl_ticks;

extern const char *const rbl_loss_names[RBL_LOSSES];

/* Wall mode: a slice covers the ticks after `after`, up to `last`. */
void rbl_ticks_cover(rbl_ticks *ticks, int64_t after, int64_t last, rbl_loss_reason loss);
void rbl_ticks_close(rbl_ticks *ticks, int64_t last);

/* CPU mode, where a tick is one interval of CPU time. */
void rbl_ticks_add_cpu(rbl_ticks *ticks, const rbl_slice *slice);
void rbl_ticks_close_cpu(rbl_ticks *ticks, int64_t interval, bool finished);

#endif
