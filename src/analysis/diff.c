#include "analysis/diff.h"

#include "analysis/hot_methods.h"
#include "analysis/totals.h"

#include <math.h>

/* The chance that noise alone makes any of the shares significant. */
#define FALSE_ALARMS 0.01

static rbl_frame_id frame_by_name(rbl_tables *to, const rbl_tables *from, rbl_frame_id frame) {
    rbl_text name = rbl_name_of(from, rbl_frame_at(from, frame)->function);
    rbl_function_id function = rbl_intern_function(to, (rbl_function){.name = rbl_intern_string(to, name)});
    return rbl_intern_frame(to, (rbl_frame){.function = function});
}

static bool add_side(rbl_diff *diff, rbl_side side, const rbl_profile *profile) {
    rbl_profile *merged = &diff->merged;
    const rbl_tables *tables = &profile->tables;
    rbl_ids frames = {0};
    rbl_ids stacks = {0};
    bool done = RBL_VEC_EXTEND(&merged->threads, (size_t)side + 1) &&
                RBL_VEC_EXTEND(&frames, (size_t)tables->frames.last + 1) &&
                RBL_VEC_EXTEND(&stacks, (size_t)tables->stacks.last + 1);
    for (rbl_frame_id id = 1; done && id <= tables->frames.last; id++)
        frames.items[id] = frame_by_name(&merged->tables, tables, id);
    for (rbl_stack_id id = 1; done && id <= tables->stacks.last; id++) {
        const rbl_stack *stack = rbl_stack_at(tables, id);
        stacks.items[id] = rbl_intern_stack(&merged->tables, stacks.items[stack->parent], frames.items[stack->frame]);
    }
    for (size_t i = 0; done && i < profile->samples.len; i++) {
        const rbl_sample *source = &profile->samples.items[i];
        rbl_sample sample = {
            .thread = side, .stack = stacks.items[source->stack], .length = rbl_sample_weight(source, profile->mode)};
        diff->weights[side] += sample.length;
        done = RBL_VEC_PUSH(&merged->samples, sample);
    }
    for (size_t i = 0; done && i < profile->callee_weights.len; i++) {
        const rbl_callee_weight *source = &profile->callee_weights.items[i];
        if (source->of_line || source->thread >= profile->threads.len) continue;
        done = RBL_VEC_PUSH(&merged->callee_weights,
                            ((rbl_callee_weight){side, frames.items[source->frame], false, source->weight}));
    }
    diff->samples[side] = rbl_count_samples(profile);
    RBL_VEC_FREE(&frames);
    RBL_VEC_FREE(&stacks);
    return done && !merged->tables.failed;
}

/* The z-score threshold at which `tests` two-sided tests together have a false alarm rate of FALSE_ALARMS (Bonferroni's
 * correction), found by bisection. */
static double deviations_for(size_t tests) {
    double low = 0;
    double high = 10;
    for (int i = 0; i < 40; i++) {
        double middle = (low + high) / 2;
        *(erfc(middle / sqrt(2)) * (double)tests > FALSE_ALARMS ? &low : &high) = middle;
    }
    return high;
}

static double noise_at(const rbl_diff *diff, double share) {
    if (diff->samples[RBL_BEFORE] <= 0 || diff->samples[RBL_AFTER] <= 0) return 1;
    double spread = 1 / (double)diff->samples[RBL_BEFORE] + 1 / (double)diff->samples[RBL_AFTER];
    /* The second term is a continuity correction, since counts are whole numbers. */
    return fmin(diff->deviations * sqrt(fmax(share * (1 - share), 0) * spread) + spread / 2, 1);
}

double rbl_diff_noise(const rbl_diff *diff) {
    return noise_at(diff, 0.5);
}

rbl_shift rbl_diff_judge(const rbl_diff *diff, int64_t before, int64_t after) {
    rbl_shift shift = {.weights = {before, after}};
    double pooled = 0;
    for (rbl_side side = 0; side < RBL_SIDES; side++) {
        double share = (double)shift.weights[side] / (double)rbl_max(diff->weights[side], 1);
        shift.rise += side == RBL_AFTER ? share : -share;
        pooled += share * (double)diff->samples[side];
    }
    pooled /= fmax((double)diff->samples[RBL_BEFORE] + (double)diff->samples[RBL_AFTER], 1);
    shift.significant = fabs(shift.rise) > noise_at(diff, pooled);
    return shift;
}

double rbl_change_rise(const rbl_change *change) {
    return fmax(
        fmax(change->self.significant ? change->self.rise : 0, change->total.significant ? change->total.rise : 0), 0);
}

/* A change in a method's own code explains those of its callers, so it comes before them. */
static int compare_changes(const void *left, const void *right) {
    const rbl_change *a = left;
    const rbl_change *b = right;
    if (a->self.significant != b->self.significant) return a->self.significant ? -1 : 1;
    double lead =
        a->self.significant ? fabs(b->self.rise) - fabs(a->self.rise) : fabs(b->total.rise) - fabs(a->total.rise);
    return lead != 0 ? (lead > 0 ? 1 : -1) : (a->function > b->function) - (a->function < b->function);
}

static void test_all(rbl_diff *diff) {
    size_t count = 0;
    for (size_t i = 0; i < diff->changes.len; i++) {
        if (diff->changes.items[i].function) diff->changes.items[count++] = diff->changes.items[i];
    }
    diff->changes.len = count;
    diff->deviations = deviations_for(2 * count);
    for (rbl_change *change = diff->changes.items; change < diff->changes.items + count; change++) {
        change->self = rbl_diff_judge(diff, change->self.weights[RBL_BEFORE], change->self.weights[RBL_AFTER]);
        change->total = rbl_diff_judge(diff, change->total.weights[RBL_BEFORE], change->total.weights[RBL_AFTER]);
    }
    qsort(diff->changes.items, count, sizeof(rbl_change), compare_changes);
}

bool rbl_diff_build(rbl_diff *diff, const rbl_profile *before, const rbl_profile *after) {
    diff->mode = after->mode;
    bool done = add_side(diff, RBL_BEFORE, before) && add_side(diff, RBL_AFTER, after) &&
                RBL_VEC_EXTEND(&diff->changes, (size_t)diff->merged.tables.functions.last + 1);
    rbl_hot *hot = done ? rbl_hot_new(&diff->merged, false) : NULL;
    if (!hot) return false;
    for (rbl_side side = 0; side < RBL_SIDES; side++) {
        rbl_hot_add(hot, side, RBL_ALL_STATES);
        rbl_hot_list list = rbl_hot_take(hot);
        for (const rbl_hot_function *function = list.items; function < list.items + list.len; function++) {
            rbl_change *change = &diff->changes.items[function->function];
            change->function = function->function;
            change->self.weights[side] = function->self;
            change->total.weights[side] = function->total;
        }
    }
    rbl_hot_free(hot);
    test_all(diff);
    return true;
}

void rbl_diff_free(rbl_diff *diff) {
    rbl_profile_free(&diff->merged);
    RBL_VEC_FREE(&diff->changes);
}
