/* Finds the units of work in the two sides of a comparison: runs, and requests where their numbers differ. */
#ifndef RBL_ANALYSIS_DIFF_REQUESTS_H
#define RBL_ANALYSIS_DIFF_REQUESTS_H

#include "analysis/diff_model.h"

#define RBL_NO_BATCH UINT32_MAX

/* Fills each side's `runs`, `run_of`, `requests`, `batches` and `scale`, `per` and `alternate`. False when memory runs
 * out. */
bool rbl_diff_find_units(rbl_diff *diff);

/* How many of the side's requests are on earlier threads, or have begun on this one at `time`. */
size_t rbl_diff_requests_begun(const rbl_diff_side *side, uint32_t thread, int64_t time);

/* The batch in which a thread is at `time`, or RBL_NO_BATCH if what it does then is not compared. */
uint32_t rbl_diff_batch_at(const rbl_diff_side *side, uint32_t thread, int64_t time);

#endif
