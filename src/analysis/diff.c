#include "analysis/diff.h"

#include "analysis/diff_changes.h"
#include "analysis/diff_costs.h"
#include "analysis/diff_counts.h"
#include "analysis/diff_lines.h"
#include "analysis/diff_machine.h"
#include "analysis/diff_matching.h"
#include "analysis/diff_noise.h"
#include "analysis/diff_requests.h"
#include "analysis/diff_shares.h"
#include "base/stable_sort.h"

#include <math.h>

/* The fraction by which one part of a program may drift from the rest: with one run on each side, with several, and
 * when the machine's speed needs no correction. */
#define DRIFT 0.15
#define DRIFT_OF_RUNS 0.06
#define LEAST_DRIFT 0.01
/* Extra drift on a busy machine, multiplied by the fraction of time without a CPU: other work evicts the caches. */
#define DRIFT_OF_LOAD 0.3
/* Costs within this fraction are the same, unless a change is found. */
#define SAME 0.05

enum { MIN_TICKS = 50 };

typedef struct {
    rbl_spread all[RBL_SIDES];
    rbl_spread changed[RBL_SIDES];  /* the cost that is in changes */
    rbl_spread relative[RBL_SIDES]; /* `changed`, normalised by each batch's speed in the unchanged code */
} batch_spreads;

typedef struct {
    double changed, rest;
} batch_cost;

static bool find_spreads(const rbl_diff *diff, const rbl_diff_tree *tree, batch_spreads *spreads) {
    *spreads = (batch_spreads){0};
    for (rbl_side index = 0; index < RBL_SIDES; index++) {
        const rbl_diff_side *side = &diff->sides[index];
        batch_cost *sums = calloc(side->batches.len + 1, sizeof *sums);
        if (!sums) return false;
        double rest = 0;
        for (size_t i = 0; i < side->counted.len; i++) {
            const rbl_diff_sample *counted = &side->counted.items[i];
            bool changed = rbl_diff_node_of(tree, side, counted->sample.stack)->change;
            *(changed ? &sums[counted->batch].changed : &sums[counted->batch].rest) += counted->cost;
            rest += changed ? 0 : counted->cost * side->scale;
        }
        for (size_t i = 0; i < side->batches.len; i++) {
            double units = side->batches.items[i];
            if (units <= 0) continue;
            double changed = sums[i].changed;
            rbl_spread_add(&spreads->all[index], (changed + sums[i].rest) / units);
            rbl_spread_add(&spreads->changed[index], changed / units);
            rbl_spread_add(&spreads->relative[index], changed * (sums[i].rest > 0 ? rest / sums[i].rest : 1 / units));
        }
        free(sums);
    }
    return true;
}

static double total_rise(const rbl_diff *diff) {
    return diff->sides[RBL_AFTER].cost - diff->sides[RBL_BEFORE].cost;
}

/* The changes are found twice: those found with the first estimate of the machine's speed are left out of the second
 * estimate. */
static bool find_changes(rbl_diff *diff, rbl_diff_tree *tree, bool proven) {
    bool objects = rbl_mode_counts_objects(diff->mode);
    bool several = diff->sides[RBL_BEFORE].runs > 1 && diff->sides[RBL_AFTER].runs > 1;
    diff->drift = objects || proven ? LEAST_DRIFT : several ? DRIFT_OF_RUNS : DRIFT;
    if (!proven) diff->drift += DRIFT_OF_LOAD * fmax(diff->sides[RBL_BEFORE].starved, diff->sides[RBL_AFTER].starved);
    diff->machine = 1;
    bool allows = !objects && !proven;
    if (allows) diff->machine = rbl_diff_machine_factor(diff, tree);
    if (!rbl_diff_find_changes(diff, tree)) return false;
    double second = allows ? rbl_diff_machine_factor(diff, tree) : 1;
    if (fabs(second - diff->machine) < LEAST_DRIFT) return true;
    diff->machine = second;
    return rbl_diff_find_changes(diff, tree);
}

static bool has_few_samples(const rbl_diff *diff) {
    double ticks = 0;
    for (const rbl_diff_side *side = diff->sides; side < diff->sides + RBL_SIDES; side++)
        ticks = fmax(ticks, side->interval > 0 ? side->cost / side->scale / side->interval : INFINITY);
    return ticks < MIN_TICKS;
}

static void decide(rbl_diff *diff, rbl_verdict verdict, rbl_verdict_reason reason) {
    diff->verdict = verdict;
    diff->reason = reason;
}

static void decide_by_rise(rbl_diff *diff, double rise, double from) {
    diff->rise = from > 0 ? rise / from : INFINITY;
    decide(diff, rise > 0 ? RBL_VERDICT_SLOWER : RBL_VERDICT_FASTER, RBL_REASON_COST);
}

/* The changes decide the verdict if their sum is beyond noise, and the totals moved the same way. */
static void judge_costs(rbl_diff *diff, const rbl_diff_tree *tree, const batch_spreads *spreads, bool proven) {
    double earlier = 0;
    double after = 0;
    double rise = 0;
    double variance = 0;
    for (size_t i = 0; i < diff->changes.len; i++) {
        earlier += diff->changes.items[i].costs[RBL_BEFORE];
        after += diff->changes.items[i].costs[RBL_AFTER];
        rise += diff->changes.items[i].rise;
        variance += diff->changes.items[i].variance;
    }
    double expected = 0;
    for (size_t i = 0; i < tree->nodes.len; i++)
        expected += rbl_diff_expected(&tree->nodes.items[i].own, diff->machine);
    if (diff->changes.len == RBL_MAX_CHANGES) { /* unlisted changes may offset the listed ones */
        after = diff->sides[RBL_AFTER].cost;
        rise = after - expected;
    }
    double before = diff->sides[RBL_BEFORE].cost;
    /* The totals are measured, so time that sampling moves from one change to another leaves their sum as it is. */
    variance *= 1 - (earlier + after) / fmax(before + diff->sides[RBL_AFTER].cost, 1);
    bool changed = rbl_diff_is_change(diff, after - rise, after, variance);
    bool steady = rbl_spread_confirms(spreads->changed, rise) || rbl_spread_confirms(spreads->relative, rise);
    bool varies = rbl_spread_margin(spreads->all) > 2 * SAME * before;

    if (proven) {
        decide_by_rise(diff, total_rise(diff), before);
    } else if (changed && steady && rise * total_rise(diff) > 0) {
        decide_by_rise(diff, rise, expected);
    } else if (has_few_samples(diff)) {
        decide(diff, RBL_VERDICT_UNSURE, RBL_REASON_SAMPLES);
    } else if (varies && !rbl_spread_confirms(spreads->all, total_rise(diff))) {
        decide(diff, RBL_VERDICT_UNSURE, RBL_REASON_SPREAD);
    } else if (fabs(total_rise(diff)) > SAME * before || (changed && steady && fabs(rise) > SAME * expected)) {
        bool spread = rbl_mode_counts_objects(diff->mode) || diff->alternate;
        decide(diff, RBL_VERDICT_UNSURE, spread ? RBL_REASON_SPREAD : RBL_REASON_MACHINE);
    }
}

/* A count decides the verdict only if the cost did not clearly move the opposite way. */
static void judge_counts(rbl_diff *diff) {
    double rise = rbl_count_rise(&diff->count);
    double against = (rise > 0 ? -total_rise(diff) : total_rise(diff)) / diff->sides[RBL_BEFORE].cost;
    if (diff->verdict == RBL_VERDICT_SLOWER || diff->verdict == RBL_VERDICT_FASTER) return;
    if ((rise > 0 || rise < -SAME) && against < DRIFT)
        decide(diff, rise > 0 ? RBL_VERDICT_SLOWER : RBL_VERDICT_FASTER, RBL_REASON_COUNT);
}

static int compare_changes(const void *left, const void *right) {
    const rbl_change *a = left;
    const rbl_change *b = right;
    if (a->explains != b->explains) return a->explains ? -1 : 1;
    if (fabs(a->rise) != fabs(b->rise)) return fabs(a->rise) > fabs(b->rise) ? -1 : 1;
    return rbl_compare_signed(a->method, b->method);
}

static void sort_changes(rbl_diff *diff) {
    for (size_t i = 0; i < diff->changes.len; i++) {
        rbl_change *change = &diff->changes.items[i];
        change->explains = diff->verdict != (change->rise > 0 ? RBL_VERDICT_FASTER : RBL_VERDICT_SLOWER);
    }
    rbl_stable_sort(diff->changes.items, diff->changes.len, sizeof(rbl_change), compare_changes);
}

static void sum_memory(rbl_diff *diff, const rbl_diff_tree *tree, rbl_side index) {
    rbl_diff_side *side = &diff->sides[index];
    for (size_t i = 0; rbl_mode_counts_objects(diff->mode) && i < side->counted.len; i++) {
        const rbl_sample *sample = &side->counted.items[i].sample;
        uint32_t change = rbl_diff_node_of(tree, side, sample->stack)->change;
        rbl_memory_cost_add(&side->memory, sample, side->scale);
        if (change) rbl_memory_cost_add(&diff->changes.items[change - 1].memory[index], sample, side->scale);
    }
}

static bool compare_costs(rbl_diff *diff) {
    rbl_diff_tree tree = {0};
    batch_spreads spreads;
    bool done = rbl_diff_tree_build(&tree, diff) && rbl_diff_count_costs(diff, &tree);
    if (done) rbl_diff_tree_add_costs(&tree, diff);
    done = done && find_spreads(diff, &tree, &spreads);
    /* Runs that alternate ran at the same machine speed, so their totals need no correction. */
    bool proven = done && diff->alternate && rbl_spread_confirms(spreads.all, total_rise(diff)) &&
                  fabs(total_rise(diff)) > LEAST_DRIFT * diff->sides[RBL_BEFORE].cost;
    done = done && find_changes(diff, &tree, proven) && find_spreads(diff, &tree, &spreads) &&
           rbl_diff_locate_changes(diff, &tree);
    if (done) judge_costs(diff, &tree, &spreads, proven);
    for (rbl_side side = 0; done && side < RBL_SIDES; side++) sum_memory(diff, &tree, side);
    rbl_diff_tree_free(&tree);
    return done;
}

static bool compare(rbl_diff *diff) {
    rbl_ids frames[RBL_SIDES] = {0};
    bool done = RBL_VEC_EXTEND(&diff->merged.threads, RBL_SIDES) && rbl_diff_match(diff, frames) &&
                rbl_diff_shares(diff, frames) && rbl_diff_find_units(diff) && compare_costs(diff) &&
                rbl_diff_compare_counts(diff) && !diff->merged.tables.failed;
    for (rbl_side side = 0; side < RBL_SIDES; side++) RBL_VEC_FREE(&frames[side]);
    if (done) judge_counts(diff);
    if (done) sort_changes(diff);
    return done;
}

static bool is_decided(const rbl_diff *diff) {
    return diff->verdict == RBL_VERDICT_SLOWER || diff->verdict == RBL_VERDICT_FASTER;
}

/* Bytes lead, unless they hardly moved, or are too noisy to tell, while the objects give a verdict. */
static bool compare_bytes(rbl_diff *diff, rbl_diff bytes) {
    bytes.mode = RBL_MODE_BYTES;
    bool done = compare(&bytes);
    bool clear = is_decided(&bytes) && (fabs(bytes.rise) >= SAME || !is_decided(diff));
    if (done && (clear || diff->verdict == RBL_VERDICT_SAME || (!is_decided(diff) && diff->verdict == bytes.verdict))) {
        rbl_diff objects = *diff;
        *diff = bytes;
        bytes = objects;
    }
    diff->other_rise = bytes.rise;
    rbl_diff_free(&bytes);
    return done;
}

bool rbl_diff_build(rbl_diff *diff, const rbl_profile *before, const rbl_profile *after) {
    diff->mode = after->mode;
    diff->sides[RBL_BEFORE].profile = before;
    diff->sides[RBL_AFTER].profile = after;
    rbl_diff empty = *diff;
    bool has_bytes = rbl_profile_by_bytes(before).by_bytes && rbl_profile_by_bytes(after).by_bytes;
    return compare(diff) && (!has_bytes || compare_bytes(diff, empty)) && !rbl_profile_failed(before) &&
           !rbl_profile_failed(after);
}

bool rbl_diff_exceeds(const rbl_diff *diff, double limit) {
    return diff->verdict == RBL_VERDICT_SLOWER &&
           (fmax(diff->rise, diff->other_rise) > limit || rbl_count_rise(&diff->count) > limit);
}

void rbl_diff_free(rbl_diff *diff) {
    for (rbl_diff_side *side = diff->sides; side < diff->sides + RBL_SIDES; side++) {
        RBL_VEC_FREE(&side->run_of);
        RBL_VEC_FREE(&side->requests);
        RBL_VEC_FREE(&side->batches);
        RBL_VEC_FREE(&side->counted);
        RBL_VEC_FREE(&side->methods);
        RBL_VEC_FREE(&side->files);
        RBL_VEC_FREE(&side->stacks);
    }
    rbl_profile_free(&diff->merged);
    RBL_VEC_FREE(&diff->method_of);
    RBL_VEC_FREE(&diff->edited);
    RBL_VEC_FREE(&diff->functions);
    RBL_VEC_FREE(&diff->changes);
    RBL_VEC_FREE(&diff->counts);
    RBL_VEC_FREE(&diff->groups);
}
