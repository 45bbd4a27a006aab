/* Charges weights to Ruby methods. A method's own weight includes its blocks, and the C calls and GC that it triggers.
 */
#ifndef RBL_ANALYSIS_RUBY_METHODS_H
#define RBL_ANALYSIS_RUBY_METHODS_H

#include "analysis/app_frames.h"

typedef struct {
    rbl_stack_id owner;     /* the stack that ends in its innermost Ruby frame, or 0 */
    rbl_function_id callee; /* the C method that the owner called, or 0 */
    uint32_t depth;
    bool outermost; /* its leaf is a Ruby method with no other frame nearer the root */
    bool in_gc;
} rbl_ruby_stack;

/* Zeroed at first; its holder frees it with rbl_ruby_methods_free. */
typedef struct {
    const rbl_tables *tables;
    /* By function: the function that stands for its method, or 0 if it is not Ruby code. A block outside any method
     * stands for itself. */
    rbl_ids method_of;
    RBL_VEC(rbl_ruby_stack) stacks;
} rbl_ruby_methods;

/* `tables` must not grow while the result is in use. False when memory runs out. */
bool rbl_ruby_methods_find(rbl_ruby_methods *methods, const rbl_tables *tables);
void rbl_ruby_methods_free(rbl_ruby_methods *methods);

/* The method of a stack's last frame; 0 for the empty stack, or if that frame is not Ruby code. */
static inline rbl_function_id rbl_method_at(const rbl_ruby_methods *methods, rbl_stack_id stack) {
    return stack ? methods->method_of.items[rbl_stack_function(methods->tables, stack)] : 0;
}

/* The stack that ends in the next Ruby frame towards the root, or 0. */
static inline rbl_stack_id rbl_ruby_caller(const rbl_ruby_methods *methods, rbl_stack_id stack) {
    return methods->stacks.items[rbl_stack_at(methods->tables, stack)->parent].owner;
}

typedef struct {
    int64_t own, total; /* `total` counts recursion once */
    uint32_t depth;     /* the greatest at which it was entered */
} rbl_method_weight;

/* The method with the smaller total is deeper, since a callee has no more weight than its only caller. */
static inline bool rbl_method_is_deeper(const rbl_method_weight *a, const rbl_method_weight *b) {
    return a->total != b->total ? a->total < b->total : a->depth > b->depth;
}

typedef RBL_VEC(int64_t) rbl_stack_weights;            /* by stack */
typedef RBL_VEC(rbl_method_weight) rbl_method_weights; /* by function */

/* Replaces `sums`, which is zeroed at first and which the caller frees. False when memory runs out. */
bool rbl_weigh_methods(const rbl_ruby_methods *methods, const rbl_stack_weights *weights, rbl_method_weights *sums);

/* Fills `top` with the methods that have most own weight, the heaviest first, and then with 0. */
void rbl_hottest_methods(const rbl_method_weights *sums, rbl_function_id *top, size_t count);

#endif
