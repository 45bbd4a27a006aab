#include "analysis/gvl_holds.h"

static size_t run_end(const rbl_holds *holds, size_t at) {
    if (at == holds->len) return at;
    for (at++; at < holds->len && holds->items[at - 1].start <= holds->items[at].start;) at++;
    return at;
}

/* Merges the ordered runs in pairs, and returns how many are left. */
static size_t merge_runs(const rbl_holds *from, rbl_hold *to) {
    size_t runs = 0;
    for (size_t left = 0, end = 0; left < from->len; left = end, runs++) {
        size_t middle = run_end(from, left);
        size_t right = middle;
        end = run_end(from, middle);
        while (left < middle || right < end) {
            bool take_left = right == end || (left < middle && from->items[left].start <= from->items[right].start);
            *to++ = from->items[take_left ? left++ : right++];
        }
    }
    return runs;
}

/* Each thread's holds are in order already, so merging them is several times faster than qsort. */
bool rbl_holds_sort(rbl_holds *holds) {
    rbl_holds spare = {.len = holds->len};
    if (run_end(holds, 0) == holds->len) return true;
    if (!RBL_VEC_RESERVE(&spare, holds->len)) return false;
    for (size_t runs = SIZE_MAX; runs > 1;) {
        runs = merge_runs(holds, spare.items);
        rbl_holds merged = spare;
        spare = *holds;
        *holds = merged;
    }
    RBL_VEC_FREE(&spare);
    return true;
}

/* An exponential search, since the answer is usually close to `low`. */
size_t rbl_holds_first_ending_after(const rbl_holds *holds, size_t low, int64_t time) {
    size_t step = 1;
    for (; low + step <= holds->len && holds->items[low + step - 1].end <= time; step *= 2) low += step;
    while (step /= 2) {
        if (low + step <= holds->len && holds->items[low + step - 1].end <= time) low += step;
    }
    return low;
}
