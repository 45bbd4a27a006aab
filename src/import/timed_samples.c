#include "import/timed_samples.h"

#include "base/stable_sort.h"

#include <math.h>

/* A tick can be late by an interval, and on a busy machine by this much more. */
#define LONGEST_DELAY (12 * RBL_MS)

void rbl_timed_samples_add(rbl_builder *in, rbl_timed_samples *samples, rbl_timed_sample sample) {
    if (rbl_builder_require(in, isfinite(sample.time), "a sample has no time") &&
        rbl_builder_within(in, samples->len < RBL_MAX_SAMPLES, "2^26 samples")) {
        rbl_builder_allocated(in, RBL_VEC_PUSH(samples, sample));
    }
}

static int compare_samples(const void *left, const void *right) {
    const rbl_timed_sample *a = left;
    const rbl_timed_sample *b = right;
    if (a->timer != b->timer) return rbl_compare_signed(a->timer, b->timer);
    return a->time != b->time ? (a->time > b->time) - (a->time < b->time) : rbl_compare_signed(a->stack, b->stack);
}

/* Negative for a timer's first sample. */
static double gap_before(const rbl_timed_samples *samples, size_t i) {
    const rbl_timed_sample *sample = &samples->items[i];
    return i > 0 && sample[-1].timer == sample->timer ? sample->time - sample[-1].time : -1;
}

void rbl_timed_samples_finish(rbl_builder *in, rbl_timed_samples *samples, bool pausing) {
    rbl_stable_sort(samples->items, samples->len, sizeof *samples->items, compare_samples);
    RBL_VEC(double) gaps = {0};
    double origin = INFINITY;
    for (size_t i = 0; i < samples->len && rbl_builder_ok(in); i++) {
        origin = fmin(origin, samples->items[i].time);
        if (gap_before(samples, i) > 0) rbl_builder_allocated(in, RBL_VEC_PUSH(&gaps, gap_before(samples, i)));
    }
    if (gaps.len > 0)
        in->interval = rbl_builder_amount(in, (pausing ? rbl_short_gap : rbl_median)(gaps.items, gaps.len));
    double interval = (double)in->interval;
    for (size_t i = 0; i < samples->len && rbl_builder_ok(in); i++) {
        const rbl_timed_sample *timed = &samples->items[i];
        double gap = gap_before(samples, i);
        double length = gap < 0 || (pausing && gap > 2 * interval + (double)LONGEST_DELAY) ? interval : gap;
        int64_t start = rbl_builder_amount(in, fmax(timed->time - origin + interval - length, 0));
        rbl_builder_sample(in, (rbl_sample){.thread = timed->thread, .stack = timed->stack, .start = start}, length);
    }
    RBL_VEC_FREE(&gaps);
    RBL_VEC_FREE(samples);
}
