/* A hot spot is a set of stacks that share a place in Ruby code. A search holds the weights not yet assigned to a spot.
 * Each `mark` function chooses stacks and their place; rbl_spot_of describes them, and rbl_spot_remove takes them
 * out. */
#ifndef RBL_ANALYSIS_HOT_SPOTS_H
#define RBL_ANALYSIS_HOT_SPOTS_H

#include "analysis/ruby_methods.h"

/* Set the first two, and zero the rest. Running out of memory sets `failed`. */
typedef struct {
    const rbl_ruby_methods *methods;
    const rbl_app_frames *app_frames;
    rbl_stack_weights weights;
    rbl_ids places; /* by stack: the part of it that ends in the spot's place, or 0 if it is not in the spot */
    bool failed;
} rbl_spot_search;

typedef struct {
    int64_t weight, gc;
    rbl_frame_id frame; /* the heaviest line of its place */
    int64_t line_weight;
    rbl_function_id callee; /* the C method in which that line spends most, or 0 */
    int64_t callee_weight;
    rbl_frame_id entry;   /* the app's innermost line under most of that line's weight, or 0 */
    rbl_stack_id stack;   /* ends in `frame`, and has its heaviest callers */
    rbl_function_id tree; /* for its user to set: a method above it with a greater total weight */
} rbl_spot;

/* Sets every weight to 0. False when memory runs out, and then no other function may be called but
 * rbl_spot_search_free. */
bool rbl_spot_search_reset(rbl_spot_search *search);
void rbl_spot_search_free(rbl_spot_search *search);

int64_t rbl_spot_search_weight(const rbl_spot_search *search);

/* Every stack, at its innermost Ruby frame. */
void rbl_spot_mark_all(rbl_spot_search *search);

/* The stacks that have a frame of `method`, at the innermost such frame. */
void rbl_spot_mark_method(rbl_spot_search *search, rbl_function_id method);

/* These narrow what is marked. `own` stacks have their place as their innermost Ruby frame. `hot_lines` keeps those,
 * and all stacks of each line whose weight is mostly from `own` stacks. */
void rbl_spot_keep_own(rbl_spot_search *search);
void rbl_spot_keep_hot_lines(rbl_spot_search *search);
void rbl_spot_keep_line(rbl_spot_search *search, rbl_frame_id frame);
void rbl_spot_drop_line(rbl_spot_search *search, rbl_frame_id frame);
void rbl_spot_keep_entry(rbl_spot_search *search, rbl_frame_id entry);

/* The app's line through which most of the marked weight came, or 0. */
rbl_frame_id rbl_spot_heaviest_entry(rbl_spot_search *search);

/* All zeros if nothing with weight is marked. */
rbl_spot rbl_spot_of(rbl_spot_search *search);
void rbl_spot_remove(rbl_spot_search *search);

/* Equal for the frames of one line of a method and of its blocks. */
uint64_t rbl_line_key(const rbl_ruby_methods *methods, rbl_frame_id frame);

#endif
