#include "analysis/syscall_totals.h"

#include "base/binary_search.h"
#include "base/hash_map.h"
#include "base/text.h"

static bool is_programs(const rbl_tables *tables, const rbl_function *function) {
    return function->kind == RBL_KIND_RUBY && function->file &&
           !rbl_text_starts(rbl_string_at(tables, function->file), "<internal:");
}

/* Finds each stack's innermost frame of the program's Ruby code. A parent's id is lower, so one pass is enough. */
static bool find_callers(const rbl_tables *tables, rbl_ids *callers) {
    if (!RBL_VEC_EXTEND(callers, (size_t)tables->stacks.last + 1)) return false;
    for (rbl_stack_id id = 1; id <= tables->stacks.last; id++) {
        const rbl_stack *stack = rbl_stack_at(tables, id);
        bool own = is_programs(tables, rbl_function_at(tables, rbl_stack_function(tables, id)));
        callers->items[id] = own ? stack->frame : callers->items[stack->parent];
    }
    return true;
}

static int compare_rows(const void *left, const void *right) {
    const rbl_syscall_row *a = left;
    const rbl_syscall_row *b = right;
    if (a->time != b->time) return a->time > b->time ? -1 : 1;
    return a->call != b->call ? rbl_compare(a->call, b->call) : rbl_compare(a->caller, b->caller);
}

bool rbl_total_syscalls(const rbl_profile *profile, rbl_syscall_rows *rows) {
    if (profile->mode != RBL_MODE_SYSCALL) return true;
    rbl_ids callers = {0};
    rbl_map index = {0};
    bool done = find_callers(&profile->tables, &callers);
    for (size_t i = 0; done && i < profile->samples.len; i++) {
        const rbl_sample *sample = &profile->samples.items[i];
        rbl_syscall_row row = {rbl_stack_function(&profile->tables, sample->stack), callers.items[sample->stack], 0, 0};
        rbl_syscall_row *sums = RBL_VEC_FIND_OR_ADD(rows, &index, rbl_pair(row.call, row.caller), row);
        done = sums != NULL;
        if (!done) break;
        sums->calls += sample->values[RBL_VALUE_CALLS];
        sums->time += sample->length;
    }
    if (rows->items) qsort(rows->items, rows->len, sizeof *rows->items, compare_rows);
    rbl_map_free(&index);
    RBL_VEC_FREE(&callers);
    return done;
}
