#include "analysis/diff_lines.h"

#include "analysis/app_frames.h"

#include <math.h>

typedef struct {
    int64_t cost;
    rbl_frame_id ruby; /* the innermost frame of a Ruby method */
    /* For the method being traced: its innermost frame, and the Ruby frame that called its outermost. */
    rbl_frame_id inner, caller;
} stack_lines;

typedef RBL_VEC(stack_lines) stack_list;

static bool list_stacks(stack_list *stacks, const rbl_diff_side *side) {
    const rbl_tables *tables = &side->profile->tables;
    if (!RBL_VEC_EXTEND(stacks, (size_t)tables->stacks.last + 1)) return false;
    for (rbl_stack_id id = 1; id < stacks->len; id++) {
        const rbl_stack *stack = rbl_stack_at(tables, id);
        bool ruby = rbl_is_ruby_method(tables, rbl_stack_function(tables, id));
        stacks->items[id].ruby = ruby ? stack->frame : stacks->items[stack->parent].ruby;
    }
    for (size_t i = 0; i < side->counted.len; i++)
        stacks->items[side->counted.items[i].sample.stack].cost += llround(side->counted.items[i].cost);
    return true;
}

static rbl_function_id method_at(const rbl_diff_side *side, rbl_frame_id frame) {
    return side->methods.items[rbl_frame_at(&side->profile->tables, frame)->function];
}

/* Returns whether any cost is under the method. */
static bool trace(stack_list *stacks, const rbl_diff_side *side, rbl_function_id method) {
    bool seen = false;
    for (rbl_stack_id id = 1; id < stacks->len; id++) {
        const rbl_stack *stack = rbl_stack_at(&side->profile->tables, id);
        const stack_lines *above = &stacks->items[stack->parent];
        stack_lines *at = &stacks->items[id];
        at->inner = method_at(side, stack->frame) == method ? stack->frame : above->inner;
        at->caller = above->inner ? above->caller : above->ruby;
        seen |= at->inner && at->cost > 0;
    }
    return seen;
}

static bool locate(rbl_diff *diff, const rbl_diff_tree *tree, stack_list stacks[RBL_SIDES], size_t index) {
    rbl_change *change = &diff->changes.items[index];
    rbl_side dearer = rbl_dearer_side(change->rise);
    const rbl_diff_side *side = &diff->sides[dearer];
    change->absent = !trace(&stacks[!dearer], &diff->sides[!dearer], change->method);
    trace(&stacks[dearer], side, change->method);

    rbl_weight_map lines = {0};
    rbl_weight_map callers = {0};
    rbl_weight_map callees = {0};
    int64_t cost = 0;
    for (rbl_stack_id id = 1; id < stacks[dearer].len; id++) {
        const stack_lines *at = &stacks[dearer].items[id];
        if (at->cost == 0 || rbl_diff_node_of(tree, side, id)->change != index + 1) continue;
        cost += at->cost;
        rbl_weight_map_add(&lines, at->inner, at->cost);
        rbl_weight_map_add(&callers, at->caller, at->cost);
        if (at->ruby && method_at(side, at->ruby) != change->method) rbl_weight_map_add(&callees, at->ruby, at->cost);
    }
    change->line = (rbl_frame_id)rbl_weight_map_take_max(&lines).key;
    change->caller = (rbl_frame_id)rbl_weight_map_take_max(&callers).key;
    rbl_keyed_weight callee = rbl_weight_map_take_max(&callees);
    if (callee.weight > cost / 2) change->callee = (rbl_frame_id)callee.key;
    return !lines.failed && !callers.failed && !callees.failed;
}

bool rbl_diff_locate_changes(rbl_diff *diff, const rbl_diff_tree *tree) {
    stack_list stacks[RBL_SIDES] = {0};
    bool done = true;
    for (rbl_side side = 0; done && side < RBL_SIDES; side++) done = list_stacks(&stacks[side], &diff->sides[side]);
    for (size_t i = 0; done && i < diff->changes.len; i++) done = locate(diff, tree, stacks, i);
    for (rbl_side side = 0; side < RBL_SIDES; side++) RBL_VEC_FREE(&stacks[side]);
    return done;
}
