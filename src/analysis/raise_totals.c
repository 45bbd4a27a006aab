#include "analysis/raise_totals.h"

#include "analysis/totals.h"
#include "base/binary_search.h"
#include "base/hash_map.h"
#include "base/stable_sort.h"

static int compare_rows(const void *left, const void *right) {
    const rbl_raise_total *a = left;
    const rbl_raise_total *b = right;
    if (a->count != b->count) return a->count > b->count ? -1 : 1;
    return a->frame != b->frame ? rbl_compare(a->frame, b->frame) : rbl_compare(a->class_name, b->class_name);
}

bool rbl_total_raises(const rbl_profile *profile, rbl_raise_totals *rows) {
    if (profile->raises.len == 0) return true;
    rbl_ids lines = {0};
    rbl_map index = {0};
    bool done = rbl_find_ruby_lines(&profile->tables, &lines);
    for (size_t i = 0; done && i < profile->raises.len; i++) {
        const rbl_raise *raised = &profile->raises.items[i];
        rbl_raise_total row = {raised->class_name, lines.items[raised->stack], 0};
        rbl_raise_total *sum = RBL_VEC_FIND_OR_ADD(rows, &index, rbl_pair(row.class_name, row.frame), row);
        done = sum != NULL;
        if (done) sum->count += raised->count;
    }
    if (rows->items) rbl_stable_sort(rows->items, rows->len, sizeof *rows->items, compare_rows);
    rbl_map_free(&index);
    RBL_VEC_FREE(&lines);
    return done;
}
