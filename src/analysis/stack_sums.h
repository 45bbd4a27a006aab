/* Sums over the tree of stacks, in work that is proportional to its size, however deep it is. Each function is false
 * when memory runs out. */
#ifndef RBL_ANALYSIS_STACK_SUMS_H
#define RBL_ANALYSIS_STACK_SUMS_H

#include "profile/profile.h"

typedef struct {
    int64_t self;  /* of the samples with this stack */
    int64_t total; /* and with any stack that extends it */
} rbl_stack_sum;

/* By stack. Item 0 has the weight of the whole profile as its `total`. */
typedef RBL_VEC(rbl_stack_sum) rbl_stack_sums;

/* Fills `sums`, which is zeroed and which the caller frees. */
bool rbl_sum_stacks(const rbl_profile *profile, rbl_stack_sums *sums);

/* `keys` has a number from 0 to `last_key` for each stack. This sets it to 0 where an ancestor has the same, so that
 * adding up the totals for a key counts each sample once. */
bool rbl_clear_nested_keys(const rbl_tables *tables, uint32_t *keys, uint32_t last_key);

#endif
