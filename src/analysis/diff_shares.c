#include "analysis/diff_shares.h"

#include "analysis/diff_noise.h"
#include "analysis/hot_methods.h"
#include "analysis/totals.h"
#include "base/stable_sort.h"

#include <math.h>

static bool add_weights(rbl_diff *diff, rbl_side index, const rbl_ids *frames) {
    rbl_diff_side *side = &diff->sides[index];
    const rbl_profile *profile = side->profile;
    bool done = true;
    for (size_t i = 0; done && i < profile->samples.len; i++) {
        const rbl_sample *source = &profile->samples.items[i];
        rbl_sample sample = {.thread = index, .stack = side->stacks.items[source->stack]};
        sample.length = rbl_sample_weight(source, profile->mode);
        side->weight += sample.length;
        done = RBL_VEC_PUSH(&diff->merged.samples, sample);
    }
    for (size_t i = 0; done && i < profile->callee_weights.len; i++) {
        const rbl_callee_weight *source = &profile->callee_weights.items[i];
        if (source->of_line || source->thread >= profile->threads.len) continue;
        done = RBL_VEC_PUSH(&diff->merged.callee_weights,
                            ((rbl_callee_weight){index, frames->items[source->frame], false, source->weight}));
    }
    side->samples = rbl_count_samples(profile);
    return done;
}

/* A two-proportion z-test, with a continuity correction since counts are whole numbers. */
static bool has_shifted(const rbl_diff *diff, const rbl_share *share, double deviations) {
    double shift = 0;
    double pooled = 0;
    double samples = 0;
    double spread = 0;
    for (const rbl_diff_side *side = diff->sides; side < diff->sides + RBL_SIDES; side++) {
        if (side->samples <= 0) return false;
        double part = (double)share->weights[side - diff->sides] / (double)rbl_max(side->weight, 1);
        shift = part - shift;
        pooled += part * (double)side->samples;
        samples += (double)side->samples;
        spread += 1 / (double)side->samples;
    }
    pooled /= samples;
    return fabs(shift) > deviations * sqrt(fmax(pooled * (1 - pooled), 0) * spread) + spread / 2;
}

static double shift_of(const rbl_diff *diff, const rbl_share *share) {
    return fabs((double)share->weights[RBL_AFTER] / (double)rbl_max(diff->sides[RBL_AFTER].weight, 1) -
                (double)share->weights[RBL_BEFORE] / (double)rbl_max(diff->sides[RBL_BEFORE].weight, 1));
}

/* A shift in a method's own code explains those of its callers, so it comes before them. */
static int compare_functions(const void *left, const void *right) {
    const rbl_function_shares *a = left;
    const rbl_function_shares *b = right;
    if (a->self.significant != b->self.significant) return a->self.significant ? -1 : 1;
    if (a->shift != b->shift) return a->shift > b->shift ? -1 : 1;
    return rbl_compare_signed(a->function, b->function);
}

static void test_all(rbl_diff *diff) {
    size_t count = 0;
    for (size_t i = 0; i < diff->functions.len; i++) {
        if (diff->functions.items[i].function) diff->functions.items[count++] = diff->functions.items[i];
    }
    diff->functions.len = count;
    double deviations = rbl_deviations_for(2 * count);
    for (rbl_function_shares *row = diff->functions.items; row < diff->functions.items + count; row++) {
        row->self.significant = has_shifted(diff, &row->self, deviations);
        row->total.significant = has_shifted(diff, &row->total, deviations);
        row->shift = shift_of(diff, row->self.significant ? &row->self : &row->total);
    }
    rbl_stable_sort(diff->functions.items, count, sizeof *diff->functions.items, compare_functions);
}

bool rbl_diff_shares(rbl_diff *diff, const rbl_ids frames[RBL_SIDES]) {
    bool done = add_weights(diff, RBL_BEFORE, &frames[RBL_BEFORE]) &&
                add_weights(diff, RBL_AFTER, &frames[RBL_AFTER]) &&
                RBL_VEC_EXTEND(&diff->functions, (size_t)diff->merged.tables.functions.last + 1);
    rbl_hot *hot = done ? rbl_hot_new(&diff->merged, false) : NULL;
    if (!hot) return false;
    for (rbl_side side = 0; side < RBL_SIDES; side++) {
        rbl_hot_add(hot, side, RBL_ALL_STATES);
        rbl_hot_list list = rbl_hot_take(hot);
        for (const rbl_hot_function *function = list.items; function < list.items + list.len; function++) {
            rbl_function_shares *row = &diff->functions.items[function->function];
            row->function = function->function;
            row->self.weights[side] = function->self;
            row->total.weights[side] = function->total;
        }
    }
    rbl_hot_free(hot);
    diff->merged.samples.len = diff->merged.callee_weights.len = 0;
    test_all(diff);
    return true;
}
