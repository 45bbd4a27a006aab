/* Distributes the ticks of a stack whose leaf has no line, in proportion to the samples of that stack that had a line.
 * Reusing the last sample's line would overweight that line where such samples are rare. Not signal-safe. */
#ifndef RBL_RECORD_LINE_SHARES_H
#define RBL_RECORD_LINE_SHARES_H

#include "profile/tables.h"

enum { RBL_SHARED_LINES = 12 };

/* For one stack. A zeroed one has no samples. */
typedef struct {
    struct {
        rbl_stack_id stack; /* with its line; 0 past the last */
        float samples, ticks;
    } lines[RBL_SHARED_LINES]; /* the most recently sampled first */
} rbl_line_shares;

void rbl_line_shares_sample(rbl_line_shares *shares, rbl_stack_id stack);

/* The stack that is furthest behind its share; 0 if there is no sample. */
rbl_stack_id rbl_line_shares_next(const rbl_line_shares *shares);

/* Says that `stack` was given this many intervals. A late tick stands for several. */
void rbl_line_shares_charge(rbl_line_shares *shares, rbl_stack_id stack, float ticks);

#endif
