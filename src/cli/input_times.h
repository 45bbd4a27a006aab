/* What --from and --to let a reading command skip. */
#ifndef RBL_CLI_INPUT_TIMES_H
#define RBL_CLI_INPUT_TIMES_H

#include "analysis/filter.h"
#include "cli/input_list.h"

/* Removes the files that lie outside the filter's times, and tells `reading` which samples and spans it may skip. The
 * filter's times count from when the files begin and end, so the earliest and the latest stay. False when memory runs
 * out. */
bool rbl_input_times_narrow(const rbl_filter *filter, rbl_input_list *list, rbl_reading *reading);

#endif
