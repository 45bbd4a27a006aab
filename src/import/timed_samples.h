/* Turns samples that are only instants, as rbspy's and pf2's are, into stretches of time. */
#ifndef RBL_IMPORT_TIMED_SAMPLES_H
#define RBL_IMPORT_TIMED_SAMPLES_H

#include "import/profile_builder.h"

typedef struct {
    double time;    /* nanoseconds, from any origin */
    uint32_t timer; /* the samples of one timer divide its time among them */
    uint32_t thread;
    rbl_stack_id stack;
} rbl_timed_sample;

typedef RBL_VEC(rbl_timed_sample) rbl_timed_samples;

/* In any order. */
void rbl_timed_samples_add(rbl_builder *in, rbl_timed_samples *samples, rbl_timed_sample sample);

/* Gives each sample the time since its timer's last, sets the builder's interval to the usual gap, and frees `samples`.
 * With `pausing` the tool takes no samples while the program waits, so a long gap belongs to no stack. */
void rbl_timed_samples_finish(rbl_builder *in, rbl_timed_samples *samples, bool pausing);

#endif
