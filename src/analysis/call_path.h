/* The Ruby methods through which a stack was reached, each once. */
#ifndef RBL_ANALYSIS_CALL_PATH_H
#define RBL_ANALYSIS_CALL_PATH_H

#include "analysis/ruby_methods.h"

typedef struct {
    rbl_stack_id stack; /* ends in the method's innermost frame */
    bool loops;         /* that frame is in a block that an iterator calls */
    bool indirect;      /* recursion was left out between it and the step before */
    bool in_block;      /* so far only a block of the method has been passed */
} rbl_path_step;

typedef RBL_VEC(rbl_path_step) rbl_call_path;

/* Fills `path`, which is zeroed and which the caller frees, from the leaf to the root. The methods between a block and
 * its own method only forward the block, and are left out, as are the wrappers of `require`. False when memory runs
 * out. */
bool rbl_call_path_of(const rbl_ruby_methods *methods, rbl_stack_id stack, rbl_call_path *path);

/* Whether a stack ends in a block that an iterator calls. */
bool rbl_is_iterated(const rbl_ruby_methods *methods, rbl_stack_id stack);

/* Whether any frame of a stack is such a block, not counting the loops of a library that calls the app. */
bool rbl_is_in_loop(const rbl_ruby_methods *methods, const rbl_app_frames *app_frames, rbl_stack_id stack);

/* The C method that called a block's frame, as the Ruby code named it; 0 if there is none. */
rbl_function_id rbl_yielding_method(const rbl_ruby_methods *methods, rbl_stack_id stack);

/* "map" for "Array#map". */
rbl_text rbl_name_without_class(rbl_text name);

#endif
