/* Sums samples into each function's self and total weight. Work is proportional to the samples added and the
 * stacks that they reach, never to samples times depth. */
#ifndef RBL_ANALYSIS_HOT_METHODS_H
#define RBL_ANALYSIS_HOT_METHODS_H

#include "profile/profile.h"

typedef struct {
    rbl_function_id function;
    int64_t self, total;       /* `total` counts a recursive function once for a sample */
    int64_t calls;             /* system calls, counted as `total` is */
    int64_t self_bytes, bytes; /* of the objects */
} rbl_hot_function;

typedef struct {
    const rbl_hot_function *items; /* by falling self, then by falling total */
    size_t len;
    int64_t weight; /* of all the samples */
} rbl_hot_list;

typedef struct {
    rbl_function_id function;
    int32_t line;
    int64_t total;
} rbl_hot_line;

typedef struct {
    const rbl_hot_line *items; /* by rising line; some have no weight */
    size_t len;
} rbl_hot_lines;

typedef struct rbl_hot rbl_hot;

enum {
    RBL_ALL_STATES = (1 << RBL_STATES) - 1,
    RBL_CPU_STATES = 1 << RBL_STATE_RUNNING | 1 << RBL_STATE_NATIVE | 1 << RBL_STATE_GC,
};

/* `profile` must outlive the result. NULL when memory runs out. */
rbl_hot *rbl_hot_new(const rbl_profile *profile, bool with_lines);
void rbl_hot_free(rbl_hot *hot);

/* Adds the samples of a thread, or of RBL_EVERY_THREAD, whose state has its bit in `states`. */
void rbl_hot_add(rbl_hot *hot, uint32_t thread, unsigned states);

/* Ranks what was added since the last call. The list is valid until the next. */
rbl_hot_list rbl_hot_take(rbl_hot *hot);

/* A function's weight by current line, over all that was ever taken. Needs `with_lines`. */
rbl_hot_lines rbl_hot_lines_of(const rbl_hot *hot, rbl_function_id function);

#endif
