/* Weighs Vernier's samples by their times. Its file holds no true interval. A sample is a run of equal ticks with the
 * time of the first, and no tick is taken during GC. Times here are the file's milliseconds. */
#ifndef RBL_IMPORT_VERNIER_TIMES_H
#define RBL_IMPORT_VERNIER_TIMES_H

#include "import/parsed_document.h"

typedef struct {
    double start, end;
} rbl_vernier_span;

typedef struct {
    RBL_VEC(rbl_vernier_span) spans; /* by start */
    size_t next;
} rbl_vernier_markers;

typedef struct {
    double origin, end;
    double interval; /* 0 if the file has nothing to tell it by */
    /* Of the current thread. */
    double thread_end;
    rbl_vernier_markers collections, suspensions;
    rbl_sample open; /* the last sample, whose end is not yet known */
    double open_start, open_tick;
    bool has_open;
} rbl_vernier_clock;

rbl_vernier_clock rbl_vernier_clock_of(rbl_builder *in, rbl_value_at threads, double origin);

void rbl_vernier_begin_thread(rbl_builder *in, rbl_vernier_clock *clock, rbl_value_at thread);

/* Adds a sample, in order of time. The GC's pauses within it become samples of their own. */
void rbl_vernier_add(rbl_builder *in, rbl_vernier_clock *clock, rbl_sample sample, double time);

void rbl_vernier_end_thread(rbl_builder *in, rbl_vernier_clock *clock);

#endif
