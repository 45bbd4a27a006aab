#include "record/synthetic_frames.h"

enum { FIBERS_CAP = 1 << 16 };

#define ENDED UINT32_MAX

static rbl_stack_id push_named(rbl_tables *tables, rbl_stack_id stack, const char *name, rbl_kind kind) {
    return rbl_intern_stack(tables, stack, rbl_intern_named_frame(tables, name, kind));
}

rbl_stack_id rbl_push_lost(rbl_tables *tables, rbl_stack_id stack) {
    return push_named(tables, stack, RBL_NAME_LOST, RBL_KIND_RUBY);
}

rbl_stack_id rbl_own_stack(rbl_tables *tables) {
    return push_named(tables, 0, RBL_NAME_OWN, RBL_KIND_RUBY);
}

rbl_stack_id rbl_push_gc(rbl_tables *tables, rbl_stack_id stack, const char *phase) {
    stack = push_named(tables, stack, RBL_NAME_GC, RBL_KIND_GC);
    return phase ? push_named(tables, stack, phase, RBL_KIND_GC) : stack;
}

uint32_t rbl_fiber_number(rbl_fibers *fibers, uint64_t context) {
    uint32_t number = context ? rbl_map_get(&fibers->numbers, context) : 0;
    if ((number && number != ENDED) || !context) return number;
    if (fibers->numbers.len >= FIBERS_CAP) rbl_map_free(&fibers->numbers);
    rbl_map_put(&fibers->numbers, context, ++fibers->last);
    return fibers->last;
}

void rbl_fiber_forget(rbl_fibers *fibers, uint64_t context) {
    if (rbl_map_get(&fibers->numbers, context)) rbl_map_put(&fibers->numbers, context, ENDED);
}
