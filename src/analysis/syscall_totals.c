#include "analysis/syscall_totals.h"

#include "analysis/totals.h"
#include "base/binary_search.h"
#include "base/hash_map.h"
#include "base/stable_sort.h"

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
    bool done = rbl_find_ruby_lines(&profile->tables, &callers);
    for (size_t i = 0; done && i < profile->samples.len; i++) {
        const rbl_sample *sample = &profile->samples.items[i];
        rbl_syscall_row row = {rbl_stack_function(&profile->tables, sample->stack), callers.items[sample->stack], 0, 0};
        rbl_syscall_row *sums = RBL_VEC_FIND_OR_ADD(rows, &index, rbl_pair(row.call, row.caller), row);
        done = sums != NULL;
        if (!done) break;
        sums->calls += sample->values[RBL_VALUE_CALLS];
        sums->time += sample->length;
    }
    if (rows->items) rbl_stable_sort(rows->items, rows->len, sizeof *rows->items, compare_rows);
    rbl_map_free(&index);
    RBL_VEC_FREE(&callers);
    return done;
}
