/* Weighs stackprof's raw samples by their times. docs/internals/formats.md says what those times mean. */
#ifndef RBL_IMPORT_STACKPROF_TIMES_H
#define RBL_IMPORT_STACKPROF_TIMES_H

#include "import/profile_builder.h"

/* In nanoseconds. */
typedef struct {
    double time;  /* when its stack was read */
    double delta; /* since the sample before was stored, at a safe point */
    rbl_stack_id stack;
} rbl_stackprof_tick;

typedef RBL_VEC(rbl_stackprof_tick) rbl_stackprof_ticks;

/* `missed` is the dump's count of ticks that came while a sample waited to be stored. */
void rbl_stackprof_add_ticks(rbl_builder *in, uint32_t thread, const rbl_stackprof_ticks *ticks, double missed);

#endif
