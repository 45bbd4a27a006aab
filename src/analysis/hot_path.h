/* The hot path: from the root, the heaviest Ruby method that each one calls. */
#ifndef RBL_ANALYSIS_HOT_PATH_H
#define RBL_ANALYSIS_HOT_PATH_H

#include "analysis/ruby_methods.h"

typedef struct {
    rbl_function_id method;
    int64_t weight; /* under the path up to here */
} rbl_hot_path_step;

typedef RBL_VEC(rbl_hot_path_step) rbl_hot_path;

/* Fills `path`, which is zeroed and which the caller frees, until a step has less than `least`. A method comes only
 * once. False when memory runs out. */
bool rbl_hot_path_of(const rbl_ruby_methods *methods, const rbl_stack_weights *weights, int64_t least,
                     rbl_hot_path *path);

#endif
